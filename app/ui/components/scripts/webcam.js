// Sends unmirrored frames, each only after the response to the previous one, so that a slow model drops frames.
const video = element.querySelector("video");
const [power, snapshot, continuous] = ["power", "snapshot", "continuous"].map((name) => element.querySelector(`.${name}`));
const errorNotice = element.querySelector(".error");
const ERROR_MESSAGES = {
  NotAllowedError: "The browser was told not to use the camera. Allow it in this page's permissions, and try again.",
  NotFoundError: "No camera was found. Plug one in, and try again.",
  NotReadableError: "The camera could not be started. Close any other program that uses it, and try again.",
};
let isAwaitingResponse = false;
let isOpening = false;
const isContinuous = () => continuous.getAttribute("aria-pressed") === "true";

function sendFrame() {
  if (!video.videoWidth) return;
  const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  isAwaitingResponse = true;
  trigger("input", { frame: canvas.toDataURL("image/jpeg", 0.97), continuous: isContinuous() });
}

function setContinuous(on) {
  continuous.setAttribute("aria-pressed", on);
  continuous.textContent = on ? "Pause" : props.continuous;
  sendNextFrame();
}

function sendNextFrame() {
  if (isContinuous() && !isAwaitingResponse) sendFrame();
}

function setPreviewVisible(on) {
  video.hidden = continuous.hidden = !on;
  snapshot.hidden = !on || !props.snapshot;
  power.textContent = on ? "Turn the camera off" : "Use the webcam";
}

function stopCamera() {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  setContinuous(false);
  setPreviewVisible(false);
}

power.onclick = async (event) => {
  if (isOpening || event.detail > 1) return; // the second half of a double click
  if (video.srcObject) return stopCamera();
  isOpening = true;
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: true });
    if (!element.offsetWidth) return stopCamera(); // the tab was hidden during the permission prompt
    await video.play();
    errorNotice.hidden = true;
    setPreviewVisible(true);
  } catch (error) {
    stopCamera();
    errorNotice.textContent = window.isSecureContext
      ? (ERROR_MESSAGES[error.name] ?? `The camera could not be opened: ${error.message}.`)
      : "Browsers allow the camera only on localhost or over HTTPS.";
    errorNotice.hidden = false;
  } finally {
    isOpening = false;
  }
};
snapshot.onclick = () => {
  setContinuous(false);
  sendFrame();
};
continuous.onclick = () => setContinuous(!isContinuous());
window.addEventListener(`${props.name}-response`, (event) => {
  isAwaitingResponse = false;
  if (event.detail.stop) setContinuous(false);
  setTimeout(sendNextFrame, props.pause);
});
new ResizeObserver(() => element.offsetWidth || stopCamera()).observe(element); // the tab was hidden
