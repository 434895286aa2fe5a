/* Compiles only if native/bindings/nvtx/abi.h agrees with NVIDIA's headers. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include "bindings/nvtx/abi.h"

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
#define FIELD(Ours, ours, Theirs, theirs)                                                          \
    SAME(offsetof(Ours, ours), offsetof(Theirs, theirs));                                          \
    SAME(sizeof((Ours *)0)->ours, sizeof((Theirs *)0)->theirs)

SAME(EXPORT_CALLBACKS, NVTX_ETID_CALLBACKS);
SAME(MODULE_CORE, NVTX_CB_MODULE_CORE);
SAME(MODULE_DOMAINS, NVTX_CB_MODULE_CORE2);
SAME(MESSAGE_ASCII, NVTX_MESSAGE_TYPE_ASCII);
SAME(MESSAGE_WIDE, NVTX_MESSAGE_TYPE_UNICODE);
SAME(MESSAGE_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED);

SAME(START_EX, NVTX_CBID_CORE_RangeStartEx);
SAME(START_A, NVTX_CBID_CORE_RangeStartA);
SAME(START_W, NVTX_CBID_CORE_RangeStartW);
SAME(END, NVTX_CBID_CORE_RangeEnd);
SAME(PUSH_EX, NVTX_CBID_CORE_RangePushEx);
SAME(PUSH_A, NVTX_CBID_CORE_RangePushA);
SAME(PUSH_W, NVTX_CBID_CORE_RangePushW);
SAME(POP, NVTX_CBID_CORE_RangePop);

SAME(DOMAIN_START, NVTX_CBID_CORE2_DomainRangeStartEx);
SAME(DOMAIN_END, NVTX_CBID_CORE2_DomainRangeEnd);
SAME(DOMAIN_PUSH, NVTX_CBID_CORE2_DomainRangePushEx);
SAME(DOMAIN_POP, NVTX_CBID_CORE2_DomainRangePop);
SAME(REGISTER_A, NVTX_CBID_CORE2_DomainRegisterStringA);
SAME(REGISTER_W, NVTX_CBID_CORE2_DomainRegisterStringW);
SAME(CREATE_DOMAIN_A, NVTX_CBID_CORE2_DomainCreateA);
SAME(CREATE_DOMAIN_W, NVTX_CBID_CORE2_DomainCreateW);

SAME(EXTENSION_PAYLOADS, NVTX_EXT_PAYLOAD_MODULEID);
SAME(PAYLOAD_PUSH, NVTX3EXT_CBID_nvtxRangePushPayload);
SAME(PAYLOAD_POP, NVTX3EXT_CBID_nvtxRangePopPayload);
SAME(PAYLOAD_START, NVTX3EXT_CBID_nvtxRangeStartPayload);
SAME(PAYLOAD_END, NVTX3EXT_CBID_nvtxRangeEndPayload);

SAME(sizeof(Attributes), sizeof(nvtxEventAttributes_t));
FIELD(Attributes, message_type, nvtxEventAttributes_t, messageType);
FIELD(Attributes, message, nvtxEventAttributes_t, message);
FIELD(CallbackExports, get_slots, NvtxExportTableCallbacks, GetModuleFunctionTable);
FIELD(Extension, id, nvtxExtModuleInfo_t, moduleId);
FIELD(Extension, segment_count, nvtxExtModuleInfo_t, segmentsCount);
FIELD(Extension, segments, nvtxExtModuleInfo_t, segments);
FIELD(Segment, count, nvtxExtModuleSegment_t, slotCount);
FIELD(Segment, slots, nvtxExtModuleSegment_t, functionSlots);
