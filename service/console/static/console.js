// Every page works without this. It keeps a chosen file in its form, and a job's progress current.

async function fetchPage(address, options) {
  const response = await fetch(address, options);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function sendInPlace(form, result) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    result.textContent = "Reading the file. A large one takes minutes.";
    try {
      const body = new FormData(form, event.submitter);
      const page = await fetchPage(form.action, { method: "POST", body });
      const answer = page.getElementById("result") ?? page.querySelector("[role=alert]");
      result.replaceChildren(answer ?? "The file was not taken. It may be too large, or you may need to sign in again.");
      answer?.removeAttribute("id");
    } catch {
      result.textContent = "The file could not be sent. If it has changed, choose it again.";
    }
    form.ariaBusy = null;
    result.focus();
  });
}

async function follow(state) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const page = await fetchPage(location.href).catch(() => null);
    if (!page) continue;
    const latest = page.getElementById("running");
    if (!latest) return location.reload();
    state.replaceChildren(...latest.childNodes);
  }
}

const upload = document.getElementById("upload");
if (upload) sendInPlace(upload, document.getElementById("result"));
const running = document.getElementById("running");
if (running) follow(running);
