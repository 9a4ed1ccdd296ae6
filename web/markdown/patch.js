const haveSameTag = (one, other) => one.cloneNode(false).isEqualNode(other.cloneNode(false));

// Makes the children of `parent`, from the one at `start`, equal to `wanted`. Nodes that can stay do, and text that has
// only grown is extended, so that a selection, the focus and a scrolled block survive.
export function patch(parent, wanted, start = 0) {
  const present = [...parent.childNodes].slice(start);
  wanted.forEach((node, at) => {
    const old = present[at];
    if (!old) parent.append(node);
    else if (old instanceof Text && node instanceof Text) patchText(old, node.data);
    else if (!haveSameTag(old, node)) old.replaceWith(node);
    else if (!old.isEqualNode(node)) patch(old, [...node.childNodes]);
  });
  for (const old of present.slice(wanted.length)) old.remove();
}

function patchText(node, text) {
  const old = node.data;
  let same = 0;
  while (same < old.length && old[same] === text[same]) ++same;
  node.replaceData(same, old.length - same, text.slice(same));
}
