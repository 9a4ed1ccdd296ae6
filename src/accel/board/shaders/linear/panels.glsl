// Weights lie in panels of 16 outputs. PanelLayout describes them, and has these fields. Offsets count words.
struct Panels {
  uint groups;
  uint first;
  uint words;
  uint extras;
  uint scales;
  uint nibbles;
  uint blocks;
};

const uint kPanelColumns = 16;
const uint kHeaderWords = 2 * kPanelColumns;

// All are views of the same memory.
layout(binding = 1) readonly buffer WeightWords { uint weight_words[]; };
layout(binding = 1) readonly buffer WeightPairs { uvec2 weight_pairs[]; };
layout(binding = 1) readonly buffer WeightPieces { uvec4 weight_pieces[]; };

uint panel_start(Panels panels, uint column) { return panels.first + column / kPanelColumns * panels.words; }

// An output's bias, and the factor of its whole sum.
vec2 bias_and_scale(Panels panels, uint column) {
  return uintBitsToFloat(weight_pairs[panel_start(panels, column) / 2 + column % kPanelColumns]);
}

// The pair of words that holds a quad of fp16 weights.
uint halves_at(Panels panels, uint column, uint quad) {
  return (panel_start(panels, column) + kHeaderWords) / 2 + quad * kPanelColumns + column % kPanelColumns;
}
