import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HexFormat;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;

/** For each key on standard input, in hex, prints the partition that Kafka's producer would send it to. */
public class JavaPartitioner {
    public static void main(String[] arguments) {
        int partitions = Integer.parseInt(arguments[0]);
        new BufferedReader(new InputStreamReader(System.in))
            .lines()
            .map(key -> BuiltInPartitioner.partitionForKey(HexFormat.of().parseHex(key), partitions))
            .forEach(System.out::println);
    }
}
