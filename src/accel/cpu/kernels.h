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
inline constexpr int kSpan = 32;  // int8 inputs that AVX2 sums in 16 bits
inline constexpr int kMaximumRun = 64;
inline constexpr int kAttentionRows = 6;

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
  const float* scales;       // [columns], int8 only
  const std::int32_t* sums;  // [columns], int8 only: of each output's weights
  Activation activation;
  bool gated;
  bool residual;
};

// Arbitrary fixed signs for a run's inputs, without which their mean would gather in one coefficient of the rotation.
constexpr float rotation_sign(int input) { return ((0x9e3779b97f4a7c15 >> (input % kRotationRun)) & 1) != 0 ? -1 : 1; }

struct Product {
  const PackedWeights* weights;
  const std::byte* input;     // coded rows for int8 weights, else floats, [rows][depth]
  const float* input_scales;  // [rows], int8 only
  int rows;
  int first_column;  // this and the next are multiples of kPanelPair
  int end_column;
  HostRows output;
  bool prefetch_always;  // even for one or two rows, whose plain streams the processor could run ahead of by itself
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
  int keys[kAttentionRows];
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

struct Kernels {
  void (*normalize)(const NormView& norm, const float* input, float* output, int count);
  float (*dot)(const float* left, const float* right, int count);
  void (*add)(float* values, const float* addends, float constant, int count);
  void (*subtract)(float* values, const float* subtrahends, int count);
  float (*maximum)(const float* values, int count);
  void (*run_maxima)(const float* values, float* maxima, int count);
  float (*exp_sum)(const float* values, float shift, float factor, float* terms, int count);
  float (*sum_at_least)(const float* values, float floor, int count);
  void (*widen_halves)(const std::uint16_t* halves, float* output, int count);
  void (*widen_bfloats)(const std::uint16_t* bfloats, float* output, int count);
  void (*narrow_to_halves)(const float* values, std::uint16_t* halves, int count);

  // Both take row x factors, rotate it in `scratch` (which may be `row`), round it to int8 and return its scale.
  float (*quantize_input)(const float* row, const float* factors, float* scratch, std::int8_t* codes, int depth);
  float (*quantize_weights)(const float* row, const float* factors, float* scratch, std::int8_t* codes, int depth,
                            std::int32_t* sum);
  void (*multiply)(const Product& product);

  void (*store_token)(const HeadCache& cache, int position, const HeadVector& key, const float* value);
  void (*attend)(const AttentionTile& tile);
  // Joins `count` outputs of attend(), each followed by its statistics and `stride` floats from the next.
  void (*merge_partials)(const float* partials, std::size_t stride, int count, int head_size, float* output);

  void (*pack_encoder_head)(const EncoderHead& head, HostRows keys, HostRows values);
  void (*attend_encoder)(const EncoderHead& head, HostRows queries, int rows, HostRows output);
};

// Refuses an instruction set that this processor lacks.
const Kernels& kernels_for(Isa isa);
// Whether plain streams arrive sooner when asked for. They do on Intel's processors, and later on AMD's.
bool streams_need_prefetch();

}  // namespace quire::accel::cpu
