// The rows of one pass of cached attention, as StepTable lays them out. An entry stands for one row.

layout(binding = 1) readonly buffer Table { uint table[]; };

const uint kEntryWords = 5;

uint row_of(uint entry) { return table[entry * kEntryWords]; }
// The row attends to the keys before this one, and its own is the last of them.
uint end_of(uint entry) { return table[entry * kEntryWords + 1]; }
float query_factor_of(uint entry) { return uintBitsToFloat(table[entry * kEntryWords + 3]); }
bool is_long(uint entry) { return table[entry * kEntryWords + 4] != 0; }

// The address of the block that holds a position of the row's sequence.
uvec2 block_of(uint entry, uint position) {
  const uint at = table[entry * kEntryWords + 2] + position / 32 * 2;
  return uvec2(table[at], table[at + 1]);
}
