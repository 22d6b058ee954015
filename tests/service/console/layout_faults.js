// What a person would trip on in the page as it is laid out. Returns a list of texts.
() => {
  // A longer name may not fit a phone's line, and must then break.
  const LONGEST_WORD = 36;
  const SMALLEST_PLOT_PIXELS = 11;
  const PHONE_PIXELS = 390;
  const screenWidth = document.documentElement.clientWidth;
  const all = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());

  function* brokenWords() {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const range = document.createRange();
    while (walker.nextNode()) {
      const node = walker.currentNode;
      if (node.parentElement.closest("svg") || !node.parentElement.checkVisibility()) continue;
      for (const { 0: word, index } of node.data.matchAll(/[\p{L}\p{N}_]+/gu)) {
        if (word.length > LONGEST_WORD) continue;
        range.setStart(node, index);
        range.setEnd(node, index + word.length);
        const lines = new Set([...range.getClientRects()].map((box) => box.top));
        if (lines.size > 1) yield `broken word: ${word}`;
      }
    }
  }

  function* overflows() {
    if (document.documentElement.scrollWidth > screenWidth) yield "wider than the screen";
    for (const cards of all("table.cards")) {
      const box = cards.parentElement;
      if (screenWidth <= PHONE_PIXELS && box.scrollWidth > box.clientWidth) yield `table cut off: ${cards.rows[0].textContent}`;
    }
    // A tag is a state, such as a job's, or a decision.
    for (const shown of all(screenWidth <= PHONE_PIXELS ? ".tag, td a" : ".tag")) {
      if (shown.getBoundingClientRect().right > screenWidth) yield `off the screen: ${shown.textContent}`;
    }
  }

  function* unreadablePlots() {
    for (const text of all(".plot text")) {
      const plot = text.ownerSVGElement;
      const frame = plot.getBoundingClientRect();
      const box = text.getBoundingClientRect();
      const pixels = (parseFloat(getComputedStyle(text).fontSize) * frame.width) / plot.viewBox.baseVal.width;
      if (pixels < SMALLEST_PLOT_PIXELS) yield `small text in the plot: ${plot.ariaLabel}`;
      if (box.left < frame.left - 1 || box.right > frame.right + 1) yield `cut off in a plot: ${text.textContent}`;
    }
  }

  return [...new Set([...brokenWords(), ...overflows(), ...unreadablePlots()])];
}
