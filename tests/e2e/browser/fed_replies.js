// Stands in for the chat route, so that a test decides what a reply says and when each piece comes.
window.asked = [];
const realFetch = fetch;
window.fetch = async (path, options) => {
  if (path !== "v1/chat/completions") return realFetch(path, options);
  const start = (stream) => {
    window.feed = (data) => stream.enqueue(new TextEncoder().encode(`data: ${data}\n\n`));
    window.hangUp = () => stream.close();
    options.signal.onabort = () => stream.error(options.signal.reason);
  };
  window.asked.push(JSON.parse(options.body));
  return new Response(new ReadableStream({ start }));
};
