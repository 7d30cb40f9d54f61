// SPDX-License-Identifier: Apache-2.0
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.WebSocket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

/** Prints the HTTP version that the origin saw, and what its WebSocket sent back. */
class Client implements WebSocket.Listener {
    final CompletableFuture<String> echo = new CompletableFuture<>();

    @Override
    public CompletionStage<?> onText(WebSocket socket, CharSequence text, boolean last) {
        echo.complete(text.toString());
        return null;
    }

    public static void main(String[] hosts) throws Exception {
        var http = HttpClient.newHttpClient();
        var request = HttpRequest.newBuilder(URI.create("https://" + hosts[0] + "/version"));
        var version = http.send(request.build(), HttpResponse.BodyHandlers.ofString()).body();
        var client = new Client();

        http.newWebSocketBuilder()
            .buildAsync(URI.create("wss://" + hosts[0]), client)
            .get()
            .sendText("echoed", true);
        System.out.print(version + " " + client.echo.get());
    }
}
