import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;

/**
 * Reads records with Apache Avro. Each line of input is an encoding, the writer's schema, a later schema that
 * must be able to read the record too, and the record; all but the first are in base64. Each line of output is
 * the record in Avro's binary encoding, in base64.
 */
public class AvroReader {
    private static final Map<String, Schema> schemas = new HashMap<>();

    private static Schema schema(String base64) {
        return schemas.computeIfAbsent(base64, text -> new Schema.Parser().parse(
                new String(Base64.getDecoder().decode(text), StandardCharsets.UTF_8)));
    }

    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        for (String line; (line = input.readLine()) != null; ) {
            String[] parts = line.split(" ");
            Schema writer = schema(parts[1]);
            byte[] data = Base64.getDecoder().decode(parts[3]);
            Decoder decoder = parts[0].equals("json")
                    ? DecoderFactory.get().jsonDecoder(writer, new ByteArrayInputStream(data))
                    : DecoderFactory.get().binaryDecoder(data, null);
            Object record = new GenericDatumReader<>(writer).read(null, decoder);

            ByteArrayOutputStream binary = new ByteArrayOutputStream();
            new GenericDatumWriter<>(writer).write(record, EncoderFactory.get().directBinaryEncoder(binary, null));
            new GenericDatumReader<>(writer, schema(parts[2]))
                    .read(null, DecoderFactory.get().binaryDecoder(binary.toByteArray(), null));
            System.out.println(Base64.getEncoder().encodeToString(binary.toByteArray()));
            System.out.flush();
        }
    }
}
