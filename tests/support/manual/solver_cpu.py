import time


def matvec_cpu():
    time.sleep(0.02)


for _ in range(10):
    matvec_cpu()
