#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "accel/device_usage.h"
#include "accel/grid.h"
#include "accel/kv_store.h"
#include "accel/options.h"
#include "base/bytes.h"
#include "execution/formats.h"

// The operations that a forward pass is written in. They may be deferred until a read() or write(), and come from
// one thread at a time.
namespace quire::accel {

class DeviceHead;
struct HeadSpec;
class ThreadPool;
class VectorMath;

// The longest attention head that every backend takes.
inline constexpr int kMaxHeadSize = 512;
// The same, for packed_attention().
inline constexpr int kMaxPackedHeadSize = 128;

// fp32 activations, [rows][columns], wherever the backend keeps them.
class Buffer {
 public:
  Buffer(int rows, int columns) : rows_(rows), columns_(columns) {}
  virtual ~Buffer() = default;
  int rows() const { return rows_; }
  int columns() const { return columns_; }
  // Floats from one row to the next. The padding lets kernels store whole tiles.
  int stride() const { return stride_for(columns_); }
  static int stride_for(int columns) { return round_up(columns, 32); }

 private:
  int rows_;
  int columns_;
};

struct Rows {
  Buffer* buffer;
  int first;
  int count;
};

// Rows as the host sees them, until the next operation that computes.
struct HostRows {
  float* data;
  int stride;
  float* operator[](int row) const { return data + static_cast<std::ptrdiff_t>(row) * stride; }
};

// A matrix that stays in its file until asked for. `read` fills [count][columns] and is safe from several threads.
struct Matrix {
  int rows = 0;
  int columns = 0;
  std::function<void(int first, int count, float* out)> read;
  // Its file has rounded it already, so it must not be rounded to fewer than 8 bits again.
  bool quantized = false;
  // Set if the rounded values can be had as they are. `read_grid` then fills [count][blocks in a row].
  std::optional<GridFormat> grid;
  std::function<void(int first, int count, GridBlock* out)> read_grid;
};

struct Projection {
  Matrix weight;            // [outputs][inputs]
  std::vector<float> bias;  // [outputs], or empty
};

struct Norm {
  enum class Kind { layer, rms } kind = Kind::layer;
  std::vector<float> gain;
  std::vector<float> bias;  // or empty
  float epsilon = 1e-5F;
};

// A rotary embedding. It turns twice as many of a head's first elements as it has frequencies.
struct Rope {
  std::vector<float> frequencies;       // in radians per position
  std::vector<float> long_frequencies;  // LongRoPE's, for all positions of a long sequence; or empty
  int longest_short_sequence = std::numeric_limits<int>::max();
  float amplitude = 1;  // of the cosines and sines
};

// One of a model's small vectors, such as a norm's gain. `values` is empty if the model lacks it, or is only measured.
struct Constant {
  std::span<const float> values;
  int size;
};

// A backend's copies of some of those. An operation that is given the copies names each by its original.
class Constants {
 public:
  virtual ~Constants() = default;
};

// output (=, += or x=) norm(input) x scale, over the first `columns` of the output.
struct RowMap {
  enum class Join { replace, add, multiply };

  int columns;
  int first_column = 0;        // of the input
  const Norm* norm = nullptr;  // if it is shorter than `columns`, it takes each piece of its size in turn
  float scale = 1;
  Join join = Join::replace;
  const Constants* constants = nullptr;
};

// clamped_swiglu is gpt-oss's, for a gated layer: x = min(first, limit), and the output is
// x sigmoid(alpha x) (1 + second), with `second` held within the limit too.
enum class Activation { none, gelu, gelu_tanh, silu, relu, clamped_swiglu };
inline constexpr float kSwigluAlpha = 1.702F;
inline constexpr float kSwigluLimit = 7;

// output (= or +=) activation(norm(input) x weight + bias), for several projections of one input, side by side.
struct LinearSpec {
  std::optional<Norm> norm;
  std::vector<Projection> parts;
  Activation activation = Activation::none;
  bool gated = false;     // two parts, and the output is activation(first) x second
  bool residual = false;  // add to the output
  // A convolution over rows: output row r reads `window` input rows from r x `step`, joined end to end.
  int window = 1;
  int step = 1;
  // The inputs of an ordinary sequence, before the norm, or none. They tell a backend that rounds where to spend its
  // range.
  std::vector<std::vector<float>> samples;
  bool sensitive = false;  // it keeps 8 bits at int4
  // For a small layer that steers large ones, such as a router: nothing in it is rounded to integers.
  bool keeps_floats = false;

  int inputs() const { return parts.front().weight.columns; }
  int outputs() const {
    int total = 0;
    for (const Projection& part : parts) total += part.weight.rows;
    return gated ? total / 2 : total;
  }
};

// A LinearSpec, packed by a backend.
class Linear {
 public:
  virtual ~Linear() = default;
  // All that packing wrote, if that is in the host's memory. It holds no pointer, so it may be saved and put back.
  virtual std::span<std::byte> memory() { return {}; }
};

// Consecutive rows of an output, and the layer that computes them.
struct RowGroup {
  const Linear* linear;
  int first;
  int count;
};

// Unmasked attention over one input's rows, which hold Q, K and V side by side.
class EncoderAttention {
 public:
  virtual ~EncoderAttention() = default;
  // Takes the keys and values of all rows. `qkv` must stay as it is until the last attend().
  virtual void set_keys(Rows qkv) = 0;
  virtual void attend(Rows qkv, Rows output) = 0;
};

// One of the texts that lie end to end in a buffer, and those of its rows whose attention is wanted.
struct PackedText {
  int first_row;
  int rows;
  int first_query;  // counted, like `first_row`, from the start of `qkv`
  int queries;
  int first_output;
};

// A run: the consecutive rows of a step that belong to one sequence, with what attention must know of them.
struct SequenceRows {
  int row;
  int count;
  int position;     // self-attention: that of the first row
  int num_outputs;  // how many of the last rows need one
  BlockTable block_table;
  bool watched = false;
  bool rearranged = false;  // cross-attention: the table repeats or omits some of the encoder's blocks
  bool is_long = false;     // it takes its Rope's long frequencies, if there are any
};

// One attention layer's part of each block of a store.
struct CacheLayer {
  const KvStore* store;
  int layer;

  const execution::KvLayout& layout() const { return store->layout(); }
};

// What a row of self-attention's input holds, side by side.
enum class AttentionInput {
  qkv,
  qk,  // V is K, before its norm and rotation
  q,   // an earlier layer has stored K and V
};

struct AttentionSpec {
  CacheLayer cache;
  int query_heads;
  float scale;
  // Optional RMS norms of each head, and then the optional rotary embedding. Unless the backend keeps whole steps, that
  // needs its `rotations` too: [row][cosines, sines].
  const Norm* query_norm = nullptr;
  const Norm* key_norm = nullptr;
  const Rope* rope = nullptr;
  const float* rotations = nullptr;
  const Norm* value_norm = nullptr;
  const float* query_factors = nullptr;  // [row], or null
  const float* sinks = nullptr;          // [query head]: a score that joins the softmax and has no value
  int window = 0;                        // the most keys that a query sees, its own included; 0: all
  AttentionInput input = AttentionInput::qkv;
  bool gated = false;  // a row starts with a gate for each output, whose sigmoid multiplies it
  // Gets the softmax of each row and head of the watched runs, on any compute thread.
  std::function<void(int row, int head, std::span<const float> weights)> watcher;
  std::function<bool(int head)> watches;  // if set, the watcher may be spared the other heads
  const Constants* constants = nullptr;   // with the norms and the frequencies

  int turned_size() const { return rope != nullptr ? 2 * static_cast<int>(rope->frequencies.size()) : 0; }
  int first_query_column() const { return gated ? query_heads * cache.layout().head_size : 0; }
};

// The part of a backend that loading needs.
class Allocator {
 public:
  virtual ~Allocator() = default;

  // The host's vector routines, which every backend has.
  virtual const VectorMath& math() const = 0;
  virtual execution::Precision precision() const = 0;
  // The most tokens that one forward pass should take.
  virtual int max_step_tokens() const { return 256; }

  // Zeroed.
  virtual std::unique_ptr<Buffer> allocate(int rows, int columns) = 0;
  virtual std::unique_ptr<Linear> pack(const LinearSpec& spec) = 0;
  // As pack(), for a caller that will fill the layer's memory() with what an earlier pack() wrote.
  virtual std::unique_ptr<Linear> reserve(const LinearSpec& spec) { return pack(spec); }
  virtual std::unique_ptr<EncoderAttention> make_encoder_attention(int rows, int heads, int head_size) = 0;
  // Whether it can compute grouped_linear().
  virtual bool runs_experts() const { return true; }
  // Announces a model whose decoder layers attend to `keys` rows of an encoder.
  virtual void reserve_cross(const execution::KvLayout& /*layout*/, int /*keys*/) {}

  // Whether a decoder's step stays on a device, from its tokens to its shortlists. Otherwise the next two give null.
  virtual bool keeps_whole_steps() const { return false; }
  virtual std::unique_ptr<Constants> keep(std::span<const Constant> /*constants*/) { return nullptr; }
  virtual std::unique_ptr<DeviceHead> make_head(const HeadSpec& spec);
};

class Backend : public Allocator {
 public:
  // The host's threads, which every backend has.
  virtual ThreadPool& threads() = 0;
  // A backend on the same threads and device, with weight memory of its own. That memory is freed with it, so it must
  // outlive the layers that it packs. `weight_bytes` is what the Meter counted for them.
  virtual std::unique_ptr<Backend> for_model(execution::Precision precision, Bytes weight_bytes) = 0;
  virtual std::unique_ptr<KvStore> make_kv_store(const execution::KvLayout& layout) = 0;

  // Both wait for the operations before them. Only changes made through write() reach later operations.
  virtual HostRows read(Rows rows) = 0;
  virtual HostRows write(Rows rows) = 0;
  // A write() for a caller that sets every value, so that the old ones need not be fetched.
  virtual HostRows overwrite(Rows rows) { return write(rows); }
  // Lets a later read() of these rows share its wait with the next one.
  virtual void will_read(Rows /*rows*/) {}
  // Waits for the operations so far, so that a step which reads nothing still pays for its own work.
  virtual void finish() {}
  // Empty on the CPU. Safe from any thread.
  virtual std::optional<DeviceUsage> device_usage() const { return std::nullopt; }

  // Computes output.count rows. `next` is the layer that will follow, if known, whose weights may be prefetched.
  virtual void linear(const Linear& linear, Rows input, Rows output, const Linear* next = nullptr) = 0;

  // As linear(), but where that would round the inputs to int8, this keeps twice the bits, in up to twice the time.
  virtual void refined_linear(const Linear& linear, Rows input, Rows output) { this->linear(linear, input, output); }

  // Whether a task of threads() may call linear_on_thread(), and read() and write(). Each thread can then take its own
  // rows through several layers, and wait for no other in between.
  virtual bool computes_on_threads() const { return false; }
  // As linear(), with the same bits, on the calling thread alone. `thread` is the number that its task was given.
  virtual void linear_on_thread(const Linear& /*linear*/, Rows /*input*/, Rows /*output*/, int /*thread*/) {}

  // Many layers of one shape, each on its own rows. Output row r is made of input row sources[r], or with no sources
  // of input row r.
  virtual void grouped_linear(std::span<const RowGroup> groups, std::span<const int> sources, Rows input,
                              Rows output) = 0;

  // The two are the same rows, or have none in common. It runs on the host unless the backend keeps whole steps.
  virtual void map_rows(const RowMap& map, Rows input, Rows output);
  // Adds, to each row of the output, the weights of one output of a layer. Only if the backend keeps whole steps.
  virtual void add_weights(const Linear& table, std::span<const int> outputs, Rows output);

  // Stores each row's K and V in its run's blocks, then attends causally. Runs count rows from the start of `qkv`,
  // whose queries it may change.
  virtual void self_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, Rows qkv, Rows output) = 0;

  // Unmasked attention within each text. A row of `qkv` holds Q, K and V side by side, each of `heads` heads.
  virtual void packed_attention(int heads, std::span<const PackedText> texts, Rows qkv, Rows output) = 0;

  // Stores an encoder's K and V, side by side in `kv`, from `position` on.
  virtual void store_cross(const CacheLayer& cache, BlockTable blocks, int position, Rows kv) = 0;
  virtual void cross_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, int keys, Rows queries,
                               Rows output) = 0;
};

// Counts what a model would take of a backend. It reads no weight, and what it allocates and packs is null.
class Meter : public Allocator {
 public:
  // Counts the threads' scratch for self-attention over `keys` positions.
  virtual void reserve_attention(int keys, int head_size) = 0;
  // Counts weights that only calibration can place.
  virtual void reserve_weights(Bytes bytes) = 0;

  // The first two count what stays on the host, and the third what goes into the device's pool.
  virtual Bytes weight_bytes() const = 0;
  virtual Bytes scratch_bytes() const = 0;
  virtual Bytes device_bytes() const { return 0; }
};

// Each of these asks the backend that the options name. Only the first opens a device.
std::unique_ptr<Backend> make_backend(const BackendOptions& options);
std::unique_ptr<Meter> make_meter(const BackendOptions& options);
// Empty for a backend that works in the host's memory alone.
std::optional<DevicePool> describe_device_pool(const BackendOptions& options);

}  // namespace quire::accel
