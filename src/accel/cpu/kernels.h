#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "accel/backend.h"

// The single-threaded routines that are compiled once per instruction set. A row's result never depends on the rows
// beside it, on how columns are split, or on the tile it falls in.
namespace quire::accel::cpu {

inline constexpr int kRotationRun = 64;   // inputs under one Hadamard rotation; depths are padded to it
inline constexpr int kPanelColumns = 16;  // outputs that are stored together
inline constexpr int kPanelPair = 2 * kPanelColumns;
inline constexpr int kPlanes = 4;
// Between planes: an odd number of cache lines, so that they fall in different sets of the cache.
inline constexpr int kStaggerBytes = 9 * 64;
inline constexpr int kSpan = 32;  // int8 inputs that AVX2 sums in 16 bits
inline constexpr int kMaximumRun = 64;
inline constexpr int kAttentionRows = 6;
inline constexpr int kMostRefinedRows = 48;  // of the output of one multiply_refined()

// A head's parts of successive rows are strided, which defeats the hardware prefetcher. So loops prefetch this far
// ahead.
inline constexpr int kRowsAhead = 8;
[[gnu::always_inline]] inline void prefetch_floats(const float* first, int count) {
  for (int at = 0; at < count; at += 16) __builtin_prefetch(first + at);
}

struct NormView {
  const float* gain;
  const float* bias;  // or null
  float epsilon;
  bool centred;
};

// A row of int8 inputs is its codes, and then a word for each span.
constexpr int coded_row_bytes(int depth) { return depth + depth / kSpan * 4; }
// Each row of a product starts on a cache line, so that a tile register loads it in one piece.
constexpr int coded_row_stride(int depth) { return (coded_row_bytes(depth) + 63) / 64 * 64; }

// An int4 weight is an index into a table of 16 int8 levels, so it stands for an int8 weight exactly. Each layer has a
// bank of tables, and each patch of 4 outputs by 8 inputs chooses one. A patch is the 16 bytes that one byte shuffle
// looks up: the low nibbles are a word of inputs, and the high ones the next word.
// One span of a panel is [4 pairs of words][4 patches] choices, and then [4 pairs of words][16 outputs][4 inputs]
// bytes.
inline constexpr int kInt4Tables = 256;
inline constexpr int kInt4Levels = 16;
inline constexpr int kPatchOutputs = 4;
inline constexpr int kPatchInputs = 8;
inline constexpr int kPatchWeights = kPatchOutputs * kPatchInputs;
inline constexpr int kInt4ChoiceBytes = kPanelColumns * kSpan / kPatchWeights;
inline constexpr int kInt4SpanBytes = kInt4ChoiceBytes + kPanelColumns * kSpan / 2;
// What an int4 product needs to expand one panel of each plane to int8.
constexpr std::ptrdiff_t expanded_plane_bytes(int depth) {
  return std::ptrdiff_t{depth} * kPanelColumns + kStaggerBytes;
}

// A panel on a grid is a run of blocks. Each has its scales, and then the codes of each group as words of
// [16 outputs][4 inputs]: four words of nibbles in pairs, as for int4, and with five bits one more, in which bit i of a
// byte belongs to word i. Eight-bit codes are simply their eight words.
// Six-bit codes take three words for four. Each holds one in the low bits of its bytes, and their top bits are chosen
// so that the low bits of fourth_of_six_bits() are the fourth, which takes half the instructions of gathering it.
template <typename Word>
[[gnu::always_inline]] inline Word fourth_of_six_bits(Word first, Word second, Word third) {
  return first >> 2 ^ second >> 4 ^ third >> 6;
}
inline constexpr int kPanelWordBytes = 4 * kPanelColumns;
constexpr int grid_group_bytes(GridCodes codes) {
  const int bits = codes == GridCodes::bits8 ? 8 : codes == GridCodes::bits6 ? 6 : codes == GridCodes::bits5 ? 5 : 4;
  return bits * kPanelWordBytes;
}
// The scales are [group][16 outputs], after the block's own [16 outputs] halves if it has two levels. Six-bit scales
// and minimums are 16 fields in [3][16 outputs] words: five to a word, and the last in the three words' top two bits.
constexpr int grid_scale_bytes(GridFormat format) {
  if (format.scales == GridScales::half) return 2 * kGroupsPerBlock * kPanelColumns;
  if (format.scales == GridScales::exponent) return kGroupsPerBlock * kPanelColumns;
  if (format.scales == GridScales::two_level) return (2 + scales_per_block(format.codes)) * kPanelColumns;
  return 4 * kPanelWordBytes;
}
constexpr std::ptrdiff_t grid_panel_bytes(GridFormat format, int depth) {
  const std::ptrdiff_t blocks = (depth + kGridBlock - 1) / kGridBlock;
  return blocks * grid_scale_bytes(format) + std::ptrdiff_t{depth} / kGridGroup * grid_group_bytes(format.codes);
}

// With these, the groups' scales are applied as integers, to sums over a run. A run is one group, or where sums are
// narrow two, which take turns two inputs at a time so that each has a half of the sum to itself.
constexpr bool has_integer_scales(GridFormat format) {
  return format.scales == GridScales::two_level_with_minimum || format.codes == GridCodes::bits6;
}
constexpr int inputs_per_scale(GridCodes codes) { return kGridBlock / scales_per_block(codes); }
// Where a block's codes, of weights or inputs, have that input of that group.
constexpr int place_in_runs(int group, int input, int group_inputs, int groups_per_run) {
  const int in_run = group % groups_per_run;
  return (group - in_run) * group_inputs + (input / 2 * groups_per_run + in_run) * 2 + input % 2;
}

// One block of a row of inputs to weights on a grid. These cannot be rotated, so each group has a scale of its own.
// A product's inputs are [blocks][rows] of these, so that what meets one block of weights lies together.
struct alignas(64) InputBlock {
  std::int8_t codes[kGridBlock];
  // What each group's or run's sum starts from, to cancel the offset of unsigned weight codes.
  std::int32_t starts[2 * kGroupsPerBlock];
  float scales[kGroupsPerBlock];                  // with integer scales, only the block's own
  std::int32_t multipliers[2 * kGroupsPerBlock];  // those integers, by run
  float sums[kGroupsPerBlock];                    // as rounded, for weights with a minimum
};

// An int8 panel is [depth / 4][16 outputs][4 inputs], a float one [depth][16 outputs]. In a gated layer, a panel of the
// gate comes before each panel that it gates. Panels are dealt out to the planes in turn, so that reading them in order
// makes several long streams: one stream does not fill the memory bus.
struct PackedWeights {
  execution::Precision precision;
  int depth;
  int columns;  // a multiple of kPanelPair
  const std::byte* planes;
  std::ptrdiff_t plane_bytes;
  const float* bias;         // [columns]
  const float* scales;       // [columns], int8 and int4 only
  const std::int32_t* sums;  // likewise: of each output's weights
  Activation activation;
  bool gated;
  bool residual;
  const std::byte* tables;  // int4 only: [kInt4Tables][kInt4Levels]
  GridFormat grid;          // for multiply_on_grid(), which does not read `precision`
};

// Arbitrary fixed signs for a run's inputs, without which their mean would gather in one coefficient of the rotation.
constexpr float rotation_sign(int input) { return ((0x9e3779b97f4a7c15 >> (input % kRotationRun)) & 1) != 0 ? -1 : 1; }

// Among how many equal parts the rotation then reflects a row. 1: it does not.
constexpr int mixed_parts(int depth) {
  const int runs = depth / kRotationRun;
  return runs % 4 == 0 ? 4 : runs % 5 == 0 ? 5 : runs % 3 == 0 ? 3 : runs % 7 == 0 ? 7 : 1;
}

// One or two rows read their weights as plain streams, which some processors run ahead of better by themselves.
enum class StreamPrefetch {
  none,
  grids,  // whose streams pause at each block's scales; into the first-level cache
  all,    // into the second-level cache
};

struct Product {
  const PackedWeights* weights;
  const std::byte* input;     // coded rows for int8 and int4, InputBlocks for a grid, or else rows of floats
  const float* input_scales;  // [rows], for coded rows
  int rows;
  int first_column;  // this and the next are multiples of kPanelPair
  int end_column;
  HostRows output;
  StreamPrefetch stream_prefetch;
  std::byte* scratch;  // int4 only: kPlanes x expanded_plane_bytes()
  // Set when the weights are one strip that was expanded from int4: where the next strip lies, to be prefetched.
  const std::byte* next_int4;
  std::ptrdiff_t int4_plane_bytes;
};

// One KV head of one layer. In each block it has K as [stored_size][32 tokens] and V as [32 tokens][stored_size],
// each followed by 32 fp16 scales when it is quantised.
struct HeadCache {
  execution::KvMode mode;
  int head_size;
  int stored_size;
  std::byte* const* blocks;
  std::size_t key_offset;
  std::size_t value_offset;
};

// A query or key, with what must happen to it first.
struct HeadVector {
  const float* values;
  const NormView* norm;   // or null
  const float* rotation;  // cosines then sines, or null
  int rotary_size = 0;
  float factor = 1;
};

// Where the thread goes next, so that the first keys there are on their way before the tile ends.
struct NextKeys {
  std::byte* const* blocks;
  int count;
  std::size_t offset;
};

struct AttentionTile {
  HeadCache cache;
  NextKeys next;
  float scale;
  int rows;
  HeadVector queries[kAttentionRows];
  // Each row sees keys [first_keys, keys). Blocks before the first that any row sees are not read.
  int first_keys[kAttentionRows];
  int keys[kAttentionRows];
  const float* sinks[kAttentionRows];  // or null
  float* outputs[kAttentionRows];
  float* statistics[kAttentionRows];  // each gets the highest score, and the sum of exp(score - highest)
  HostRows scores;  // scratch, [rows][keys in whole blocks]; holds the softmax afterwards with `keep_weights`
  bool keep_weights;
};

// One head of the encoder in int8, for head size 64 and a multiple of 4 keys. There is room for whole chunks of keys.
inline constexpr int kEncoderHeadSize = 64;
inline constexpr int kEncoderChunk = 64;  // keys whose probabilities share a scale
struct EncoderHead {
  int keys;
  std::int8_t* key_codes;    // [keys] coded rows
  float* key_scales;         // [keys]
  std::int8_t* value_codes;  // in an order of the kernels' own
  float* value_scales;       // [64]
  float* value_means;        // [64]
};

// One head's K and V of one text, in the rows that their projection wrote.
struct PackedHead {
  HostRows keys;
  HostRows values;
  int count;  // of keys
  int size;
};

// A causal convolution of each channel with itself.
struct Convolution {
  const float* weights;  // [taps], the earliest first, `weight_stride` apart
  std::ptrdiff_t weight_stride;
  int taps;
  int channels;
  float* history;  // [taps - 1][channels]: the last inputs
  bool with_silu;
};

// One position of a convolution of each channel with itself, over any number of axes. Taps on padding are left out.
struct Depthwise {
  struct Tap {
    const float* input;    // [channels], or with `one_input` a single value that all of them take
    const float* weights;  // [channels]
  };
  const Tap* taps;
  int count;
  const float* bias;
  int channels;
  Activation activation;
  bool one_input;
};

// One value head of gated DeltaNet, for some tokens in a row. For each, state = state x decay, then
// state += key (value - key state) x strength, and the value is replaced by query state.
inline constexpr int kDeltaValueRun = 32;
struct DeltaRule {
  float* state;  // key_size x value_size floats, in an order of the kernels' own
  int key_size;
  int value_size;  // a multiple of kDeltaValueRun
  int tokens;
  HostRows queries;
  HostRows keys;
  HostRows values;
  const float* decays;     // [tokens]
  const float* strengths;  // [tokens]
};

// A convolution over time, to one plane of outputs. A signal is [planes][rows][kPlaneChannels], so that the rows of a
// tile are a fixed distance apart however few channels there are.
inline constexpr int kPlaneChannels = 32;
// Tiles are always whole, so a filter may read this many rows past the last that it needs.
inline constexpr int kFilterSpareRows = 11;
struct FilterRun {
  const std::byte* weights;  // [planes][taps][inputs][outputs]
  bool halves;               // whether those are fp16
  const float* bias;
  int planes;
  int taps;
  int dilation;
  int rows;
  const float* input;  // at the first tap of the first row
  std::ptrdiff_t input_plane_floats;
  // Any of these four may be null, and an addend may be one of the outputs. Their rows are `output_step` rows apart.
  const float* addends[2];
  float* output;
  float* rectified;  // gets leaky_relu(output) x gain
  int output_step;
  float slope;
  float gain;
};

struct Kernels {
  void (*normalize)(const NormView& norm, const float* input, float* output, int count);
  float (*dot)(const float* left, const float* right, int count);
  void (*add)(float* values, const float* addends, float constant, int count);
  void (*subtract)(float* values, const float* subtrahends, int count);
  void (*scale)(float* values, float factor, int count);
  void (*add_scaled)(float* values, const float* addends, float factor, int count);
  void (*multiply_each)(float* values, const float* factors, int count);
  void (*gate_by_sigmoid)(float* values, const float* gates, int count);
  void (*soft_cap)(float* values, float cap, int count);
  void (*gelu)(float* values, int count);
  float (*maximum)(const float* values, int count);
  void (*run_maxima)(const float* values, float* maxima, int count);
  float (*exp_sum)(const float* values, float shift, float factor, float* terms, int count);
  float (*sum_at_least)(const float* values, float floor, int count);
  void (*widen_halves)(const std::uint16_t* halves, float* output, int count);
  void (*widen_bfloats)(const std::uint16_t* bfloats, float* output, int count);
  void (*narrow_to_halves)(const float* values, std::uint16_t* halves, int count);

  // Both take row x factors, rotate it in `scratch` (which may be `row`), round it to int8 and return its scale.
  // `headroom`, at least 1, makes the codes that much smaller than they could be.
  float (*quantize_input)(const float* row, const float* factors, float* scratch, std::int8_t* codes, int depth);
  float (*quantize_weights)(const float* row, const float* factors, float* scratch, std::int8_t* codes, int depth,
                            float headroom, std::int32_t* sum);
  void (*multiply)(const Product& product);
  // Follows quantize_input(), with the scratch and the scale that it left, and codes what its rounding lost.
  float (*quantize_remainder)(float* rotated, const std::int8_t* codes, float scale, std::int8_t* remainder, int depth);
  // For int8 weights, from a column that starts a strip. Each row of the input is followed by its remainder, and the
  // two make one row of the output.
  void (*multiply_refined)(const Product& product, void (*multiply_int8)(const Product&));

  int weight_offset;  // that quantize_weights adds to each code: 0 or 128
  // Whether a row of such codes keeps this set's sums exact. Those of quantize_weights always do.
  bool (*keeps_sums_exact)(const std::int8_t* codes, int depth);
  // The table for which errors[value][table] has the least sum over a patch's values. No sum may exceed 16 bits.
  int (*choose_table)(const std::uint16_t* errors, const std::uint8_t* values);

  int groups_per_run;
  // `blocks` is the first of one row among `rows`.
  void (*quantize_groups)(GridFormat format, const float* row, int depth, InputBlock* blocks, int rows);
  void (*multiply_on_grid)(const Product& product);

  void (*store_token)(const HeadCache& cache, int position, const HeadVector& key, const HeadVector& value);
  void (*attend)(const AttentionTile& tile);
  // Joins `count` outputs of attend(), each followed by its statistics and `stride` floats from the next.
  void (*merge_partials)(const float* partials, std::size_t stride, int count, int head_size, float* output);

  void (*convolve)(const Convolution& convolution, const float* input, float* output);
  void (*convolve_depthwise)(const Depthwise& depthwise, float* output);
  void (*apply_delta_rule)(const DeltaRule& rule);
  void (*apply_filter)(const FilterRun& run);

  void (*pack_encoder_head)(const EncoderHead& head, HostRows keys, HostRows values);
  void (*attend_encoder)(const EncoderHead& head, HostRows queries, int rows, HostRows output);
  void (*attend_packed)(const PackedHead& head, HostRows queries, int rows, HostRows output);
};

// Refuses an instruction set that this processor lacks.
const Kernels& kernels_for(Isa isa);
// What was fastest: `all` on Intel's processors, `grids` on AMD's Zen 5, and `none` on its Zen 1 and Zen 3.
StreamPrefetch best_stream_prefetch();

}  // namespace quire::accel::cpu
