// Every page works without this. It keeps a chosen file in its form, and a job's progress current.

const WAIT_MILLISECONDS = 10000;

async function fetchPage(address, options) {
  const response = await fetch(address, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page };
}

function signInNotice() {
  const link = Object.assign(document.createElement("a"), {
    href: document.querySelector("header nav a").href,
    target: "_blank",
    textContent: "Sign in again in another tab",
  });
  return ["Your sign-in has ended, so nothing was sent. ", link, ", and then press the button again."];
}

// What to show, or null once the file is stored.
async function sendFile(form, button) {
  // The session may have ended or changed since the form was shown.
  const { response: asked, page: current } = await fetchPage(form.action);
  if (asked.status === 403) return [...current.querySelector("[role=alert]").childNodes];
  if (asked.url.includes("/console/sign-in")) return signInNotice();
  form.elements.csrf.value = current.querySelector("[name=csrf]").value;
  const { response, page } = await fetchPage(form.action, { method: "POST", body: new FormData(form, button) });
  if (response.redirected) {
    location.assign(response.url);
    return null;
  }
  return [...(page.getElementById("result") ?? page.querySelector("[role=alert]")).childNodes];
}

function sendInPlace(form, result) {
  let changed = false;
  form.addEventListener("input", () => {
    changed = true;
    if (!form.ariaBusy) clear();
  });
  // The names of the file's columns stay, as suggestions.
  const clear = () => result.replaceChildren(...result.querySelectorAll("datalist"));
  // Back may bring the page as it was left, in the middle of sending.
  addEventListener("pageshow", (event) => {
    if (!(event.persisted && form.ariaBusy)) return;
    clear();
    form.ariaBusy = null;
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    changed = false;
    const isPreview = event.submitter?.name === "dry_run";
    result.textContent = "Reading the file. A large one takes minutes.";
    const shown = await sendFile(form, event.submitter).catch(() => [
      isPreview
        ? "No answer came. Press the button again. If the file has changed, choose it again first."
        : "No answer came, so the file may or may not be stored. Press “Store it” again: it will not be stored twice.",
    ]);
    if (!shown) return;
    result.replaceChildren(...shown);
    if (changed && isPreview) clear();
    form.ariaBusy = null;
    result.focus();
  });
}

async function follow(state, silence) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const answer = await fetchPage(location.href, { signal: AbortSignal.timeout(WAIT_MILLISECONDS) }).catch(() => null);
    silence.hidden = Boolean(answer && answer.response.status < 500);
    if (!silence.hidden) continue;
    const latest = answer.page.getElementById("running");
    if (!latest) return location.reload();
    state.replaceChildren(...latest.childNodes);
  }
}

const upload = document.getElementById("upload");
if (upload) sendInPlace(upload, document.getElementById("result"));
const running = document.getElementById("running");
if (running) follow(running, document.getElementById("silence"));
