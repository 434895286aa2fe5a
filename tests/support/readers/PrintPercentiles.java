import java.nio.ByteBuffer;
import java.util.Base64;
import org.HdrHistogram.Histogram;

/** The percentile distribution of an encoded histogram, in nanoseconds. */
public class PrintPercentiles {
    public static void main(String[] arguments) throws Exception {
        for (String encoded : arguments) {
            var bytes = ByteBuffer.wrap(Base64.getDecoder().decode(encoded));
            System.out.println("#[Tag=]");
            Histogram.decodeFromCompressedByteBuffer(bytes, 0)
                .outputPercentileDistribution(System.out, 5, 1.0);
        }
    }
}
