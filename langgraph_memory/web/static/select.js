// Selecting all of a list's memories at once. Everything else works without a script.
const all = document.querySelector("[data-select-all]");
if (all) {
  const boxes = [...all.form.querySelectorAll("[name=pick]")];
  const update = () => {
    const selected = boxes.filter((box) => box.checked).length;
    all.checked = selected === boxes.length;
    all.indeterminate = selected > 0 && !all.checked;
    for (const button of all.form.querySelectorAll("[data-needs-selection]")) button.disabled = selected === 0;
  };
  all.addEventListener("change", () => boxes.forEach((box) => (box.checked = all.checked)));
  all.form.addEventListener("change", update);
  window.addEventListener("pageshow", update);
  update();
}
