// Gradio opens no event stream for a request that is accepted while the previous stream closes, so its response stays
// on the server until the next request. An extra request after each burst of requests fetches any such response.
let flushRequestCount = 0;
let debounceTimer;

function flushResponses() {
  flushRequestCount++;
  trigger("input");
}

new PerformanceObserver((requests) => {
  for (const { name } of requests.getEntries()) {
    if (!name.includes("/queue/join")) continue;
    if (flushRequestCount) {
      flushRequestCount--;
    } else {
      clearTimeout(debounceTimer);
      debounceTimer = setTimeout(flushResponses, 2000);
    }
  }
}).observe({ type: "resource", buffered: true });
