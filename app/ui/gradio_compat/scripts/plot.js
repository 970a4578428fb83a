// Updates a Plotly chart in place and forwards its events. gr.Plot is rebuilt on each change, and has no such events.
const plot = document.createElement("div");
const save = Object.assign(document.createElement("button"), { className: "download", ariaLabel: "Save this chart as PNG" });
const frame = Object.assign(document.createElement("div"), { className: "chart", hidden: !props.value });
save.dataset.format = "PNG";
frame.append(plot, save);
element.after(frame); // outside the element, whose children Gradio resets
let listening = false;

// Plotly is large, so it is fetched once, when the first chart is drawn.
const loadPlotly = () =>
  (window.plotlyLoaded ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "/plotly.js", onload, onerror }));
  }));

async function draw() {
  frame.hidden = !props.value;
  if (props.value) await loadPlotly();
  if (!props.value || !plot.offsetWidth) return;
  const { data, layout } = JSON.parse(props.value);
  const style = getComputedStyle(document.querySelector(".gradio-container"));
  layout.font = { color: style.getPropertyValue("--body-text-color"), family: style.fontFamily, ...layout.font };
  layout.width = plot.offsetWidth;
  const toolbar = { displayModeBar: props.toolbar ? "hover" : false, modeBarButtonsToRemove: ["toImage"] };
  const config = { displaylogo: false, showSendToCloud: false, ...toolbar };
  await Plotly.react(plot, data, layout, config);
  if (listening) return;
  listening = true;
  const getCustomData = (event) => (event?.points ?? []).map((point) => point.customdata);
  plot.on("plotly_click", (event) => trigger("click", { points: getCustomData(event) }));
  plot.on("plotly_selected", (event) => event && trigger("select", { points: getCustomData(event) }));
  plot.dispatchEvent(new CustomEvent("plot-ready", { bubbles: true }));
}

save.onclick = () => {
  const paper_bgcolor = getComputedStyle(frame).getPropertyValue("--body-background-fill");
  const filename = element.closest(".block[id]:not([id^=component-])")?.id ?? "chart";
  const size = { width: plot.offsetWidth, height: plot.offsetHeight, scale: 2 };
  Plotly.downloadImage({ data: plot.data, layout: { ...plot.layout, paper_bgcolor } }, { filename, ...size });
};

let width = 0;
watch("value", draw);
new ResizeObserver(() => {
  if (width !== plot.offsetWidth) draw();
  width = plot.offsetWidth;
}).observe(plot);
new MutationObserver(draw).observe(document.body, { attributeFilter: ["class"] }); // redraw when the theme changes
