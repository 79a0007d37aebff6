// The page keeps the photo and sends it with each question. So an answer can only be about the photo that it was asked
// of, and the server has nothing to lose in a restart.

const PATIENCE_SECONDS = 10; // of trying again, while the server can't be reached
const GATEWAY_FAULTS = [502, 503, 504]; // a proxy's, for the same
const $ = (selector) => document.querySelector(selector);

// A photo is {name, turns, ready, preview, caption}, where `ready` promises its file once the server has taken it.
let chosen = null; // the photo that a question is about
let shown = null; // the same, unless that one is still being read

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function working(text) {
  return element("span", { className: "working" }, text);
}

async function post(route, fields, whileWaiting) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  for (let second = 0; second < PATIENCE_SECONDS; second++) {
    const token = new URLSearchParams(location.hash.slice(1)).get("token");
    const headers = token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : {};
    let reply, text;
    try {
      reply = await fetch(route, { method: "POST", body, headers });
      text = await reply.text();
    } catch {
      reply = null;
    }
    if (reply?.ok) return text;
    if (reply && !GATEWAY_FAULTS.includes(reply.status)) {
      const detail = reply.headers.get("Content-Type") === "application/json" && JSON.parse(text).detail;
      throw new Error(typeof detail === "string" ? detail : `The server failed, with status ${reply.status}.`);
    }
    whileWaiting(working("Waiting for the server…"));
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
  throw new Error("The server can't be reached. Check that it is running, and your connection.");
}

async function read(photo, file) {
  const most = Number($("#file").dataset.mostBytes);
  if (file.size > most) {
    throw new Error(`${file.name} has ${Math.ceil(file.size / 1e6)} MB, and the most is ${most / 1e6} MB. Scale it down.`);
  }
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} can't be opened. Choose a photo's file.`);
  });
  const image = new File([bytes], file.name); // a copy, since the file on disk may change
  const tell = (sign) => photo === chosen && $("#about").replaceChildren(sign);
  Object.assign(photo, JSON.parse(await post("page/photo", { image }, tell)));
  return image;
}

function figureOf(photo) {
  const about = [photo.caption ?? "", element("span", { className: "note" }, ` ${photo.name}`)];
  return [element("img", { src: photo.preview, alt: "Your photo" }), about];
}

function putAway(photo) {
  if (!photo?.turns.children.length) return;
  const [image, about] = figureOf(photo);
  $("#earlier > h2").after(element("figure", {}, image, element("figcaption", {}, ...about)), photo.turns);
  $("#earlier").hidden = false;
}

function show(photo) {
  if (photo !== shown) putAway(shown);
  chosen = shown = photo;
  const [image, about] = photo ? figureOf(photo) : [null, []];
  if (photo) $("#photo").replaceChildren(image);
  $("#about").replaceChildren(...about);
  if (photo) $("#turns").replaceChildren(photo.turns);
}

async function choose(file) {
  const photo = (chosen = { name: file.name, turns: element("div") });
  $("#photo-error").textContent = "";
  $("#question-error")?.replaceChildren();
  $("#about").replaceChildren(working(`Reading ${file.name}…`));
  $("#turns").prepend(photo.turns);
  try {
    await (photo.ready = read(photo, file));
    if (photo === chosen) show(photo);
    else putAway(photo);
  } catch (error) {
    // Its questions stay in view, each with this error.
    if (photo !== chosen) return $("#turns").prepend(photo.turns);
    show(shown);
    $("#turns").prepend(photo.turns);
    $("#photo-error").textContent = error.message;
  }
}

async function answer(photo, question, place) {
  const tell = (sign) => place.replaceChildren(element("p", {}, sign));
  tell(working("Working…"));
  let image;
  try {
    image = await photo.ready;
    place.innerHTML = await post("page/answer", { image, question }, tell); // the server escapes every value
  } catch (error) {
    const cause = image ? error.message : `This was not asked, since ${photo.name} could not be read.`;
    const again = element("button", { onclick: () => answer(photo, question, place) }, "Try again");
    place.replaceChildren(element("p", { className: "error" }, cause), image ? again : "");
  }
}

function ask(question) {
  const fault = !chosen ? "Choose a photo first." : /[\p{L}\p{N}]/u.test(question) ? "" : "Type a question first.";
  $("#question-error").textContent = fault;
  if (fault) return false;
  const place = element("div");
  $("#photo-error").textContent = "";
  $("#turns").prepend(chosen.turns);
  chosen.turns.prepend(element("article", {}, element("h2", {}, question), place));
  answer(chosen, question, place);
  scrollTo(0, 0); // where the newest answer is
  return true;
}

$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  if (target.files.length) choose(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};
$("form")?.addEventListener("submit", (event) => {
  event.preventDefault();
  if (ask($("#question").value)) $("#question").value = "";
});
for (const example of document.querySelectorAll("#examples button")) example.onclick = () => ask(example.textContent);

addEventListener("paste", (event) => {
  if (!event.clipboardData.files.length) return;
  event.preventDefault();
  choose(event.clipboardData.files[0]);
});
addEventListener("dragover", (event) => {
  event.preventDefault(); // or the browser would leave the page for what is dropped
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  if (event.dataTransfer.files.length) choose(event.dataTransfer.files[0]);
  else $("#photo-error").textContent = "That is no file. Save the photo, and drop its file here.";
});
