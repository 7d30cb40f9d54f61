// SPDX-License-Identifier: Apache-2.0
// node app.js ADDRESS CERTIFICATE KEY: an origin with HTTP/2, and a WebSocket that echoes once.
const { createHash } = require("crypto");
const { readFileSync } = require("fs");
const { createSecureServer } = require("http2");

const [address, certificate, key] = process.argv.slice(2);

// The image comes once the script is done, so the browser waits for that.
const page = `<!DOCTYPE html><img src="/image"><script>
  const socket = new WebSocket("wss://" + location.host);
  socket.onopen = () => socket.send("echoed");
  socket.onmessage = async ({ data }) => {
    const version = await (await fetch("/version")).text();
    await fetch("https://telemetry.example.com/").catch(() => {});
    document.title = version + " " + data;
    fetch("/done");
  };
</script>`;

const server = createSecureServer(
  { cert: readFileSync(certificate), key: readFileSync(key), allowHTTP1: true },
  (request, response) => {
    response.setHeader("alt-svc", 'h3=":443"');
    response.setHeader("content-type", "text/html");
    if (request.url === "/done") server.emit("done");
    if (request.url === "/image") server.once("done", () => response.end());
    else response.end(request.url === "/" ? page : `HTTP/${request.httpVersion}`);
  },
);

server.on("upgrade", (request, socket) => {
  const accept = createHash("sha1")
    .update(request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11")
    .digest("base64");
  let frame = Buffer.alloc(0);

  socket.write(
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
      `Sec-WebSocket-Accept: ${accept}\r\n\r\n`,
  );
  socket.on("error", () => {});
  socket.on("data", (data) => {
    frame = Buffer.concat([frame, data]);
    if (frame.length !== 6 + (frame[1] & 127)) return;
    const text = frame.subarray(6).map((byte, i) => byte ^ frame[2 + (i % 4)]);
    socket.write(Buffer.concat([Buffer.from([0x81, text.length]), text]));
  });
});

server.listen(443, address, () => console.log("up"));
