import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublisher;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Files;
import java.nio.file.Path;

/** Posts each file with a length and then in chunks, by one default client. Prints each reply. */
public class Caller {
    public static void main(String[] arguments) throws Exception {
        HttpClient client = HttpClient.newHttpClient();
        URI address = URI.create(arguments[0]);
        for (int place = 1; place < arguments.length; place++) {
            byte[] body = Files.readAllBytes(Path.of(arguments[place]));
            post(client, address, BodyPublishers.ofByteArray(body));
            post(client, address, BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(body)));
        }
    }

    static void post(HttpClient client, URI address, BodyPublisher body) throws Exception {
        HttpRequest request = HttpRequest.newBuilder(address)
                .header("Content-Type", "application/json")
                .POST(body)
                .build();
        System.out.println(client.send(request, BodyHandlers.ofString()).body());
    }
}
