// Writes the active tab and its parameters to the URL. A user action pushes a history entry; other changes replace it.
const getActiveTab = () => Object.keys(EVENTS).find((tab) => tab === new URLSearchParams(location.search).get("tab")) ?? props.first;
let hasUserAction = false;
let isRestoring = true; // the URL is not overwritten until the page has been restored from it
let requestId = 0;
let debounceTimer;

function writeQuery(query) {
  const old = new URLSearchParams(location.search);
  if (old.has("__theme")) query.set("__theme", old.get("__theme"));
  if (`${query}` === `${old}`) return;
  history[hasUserAction ? "pushState" : "replaceState"](null, "", `?${query}`);
  hasUserAction = false;
}

function requestQuery() {
  if (!isRestoring) trigger(EVENTS[getActiveTab()], { tab: getActiveTab(), request_id: ++requestId });
}

// Debounced, since parameters change in bursts, as when a tab opens, and each request is costly for the browser.
function scheduleQueryRequest() {
  requestId++;
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(requestQuery, 300);
}

for (const name of ["pointerdown", "keydown", "drop", "change"]) addEventListener(name, () => (hasUserAction = true), true);
addEventListener("url-parameter-changed", scheduleQueryRequest);
addEventListener("tab-opened", ({ detail: tab }) => {
  if (tab !== getActiveTab() && (hasUserAction || !isRestoring)) {
    writeQuery(new URLSearchParams({ tab }));
    isRestoring = false;
  }
  scheduleQueryRequest();
});
addEventListener("popstate", () => {
  [hasUserAction, isRestoring] = [false, true];
  requestId++;
  trigger("input");
});
watch("value", () => {
  const response = JSON.parse(props.value);
  if (response.request_id === requestId) writeQuery(new URLSearchParams(response.query));
  if (response.restored !== location.search) return;
  isRestoring = false;
  requestQuery();
});
