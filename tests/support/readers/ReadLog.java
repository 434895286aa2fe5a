import java.util.TreeMap;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.HistogramLogReader;

/** For each tag of a log: its intervals, count, least, p50, p90, p99, p99.9 and greatest value. */
public class ReadLog {
    public static void main(String[] arguments) throws Exception {
        var reader = new HistogramLogReader(arguments[0]);
        var sums = new TreeMap<String, Histogram>();
        var intervals = new TreeMap<String, Integer>();
        for (Histogram next; (next = (Histogram) reader.nextIntervalHistogram()) != null;) {
            sums.computeIfAbsent(next.getTag(), tag -> new Histogram(3)).add(next);
            intervals.merge(next.getTag(), 1, Integer::sum);
        }
        sums.forEach((tag, sum) -> {
            System.out.print(tag + " " + intervals.get(tag) + " " + sum.getTotalCount());
            for (double percentile : new double[] {0, 50, 90, 99, 99.9, 100})
                System.out.print(" " + sum.getValueAtPercentile(percentile));
            System.out.println();
        });
    }
}
