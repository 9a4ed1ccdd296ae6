#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "accel/device_usage.h"
#include "accel/options.h"
#include "base/bytes.h"
#include "execution/formats.h"

// The operations that a forward pass is written in. They may be deferred until a read() or write(), and come from
// one thread at a time.
namespace quire::accel {

class ThreadPool;
class VectorMath;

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

// Rows as the host sees them, until the next operation.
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

enum class Activation { none, gelu, gelu_tanh, silu, relu };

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
};

// Unmasked attention over one input's rows, which hold Q, K and V side by side.
class EncoderAttention {
 public:
  virtual ~EncoderAttention() = default;
  // Takes the keys and values of all rows. `qkv` must stay as it is until the last attend().
  virtual void set_keys(Rows qkv) = 0;
  virtual void attend(Rows qkv, Rows output) = 0;
};

// Consecutive rows that use one block table.
struct CacheRun {
  int row;
  int count;
  int position;  // self-attention: that of the first row
  int attended;  // how many of the last rows need an output
  std::span<std::byte* const> blocks;
  bool watched = false;
  bool rearranged = false;  // cross-attention: the blocks are not the encoder's, each once and in order
};

struct CacheLayer {
  execution::KvLayout layout;
  int layer;
};

struct AttentionSpec {
  CacheLayer cache;
  int query_heads;
  float scale;
  // Optional RMS norms of each head, then the optional rotary embedding: [row][cosines, sines], head_size floats a row.
  const Norm* query_norm = nullptr;
  const Norm* key_norm = nullptr;
  const float* rotations = nullptr;
  // Gets the softmax of each row and head of the watched runs, on any compute thread.
  std::function<void(int row, int head, std::span<const float> weights)> watcher;
};

// The part of a backend that loading needs.
class Allocator {
 public:
  virtual ~Allocator() = default;

  // Zeroed.
  virtual std::unique_ptr<Buffer> allocate(int rows, int columns) = 0;
  virtual std::unique_ptr<Linear> pack(const LinearSpec& spec) = 0;
  virtual std::unique_ptr<EncoderAttention> make_encoder_attention(int rows, int heads, int head_size) = 0;
  // Announces a model whose decoder layers attend to `keys` rows of an encoder.
  virtual void reserve_cross(const execution::KvLayout& /*layout*/, int /*keys*/) {}
};

class Backend : public Allocator {
 public:
  // The host's threads and vector routines, which every backend has.
  virtual ThreadPool& threads() = 0;
  virtual const VectorMath& math() const = 0;
  virtual execution::Precision precision() const = 0;
  // The same threads and device, for a model whose weights have another precision. It lasts as long as this backend.
  virtual Backend& at_precision(execution::Precision precision) = 0;

  // Both wait for the operations before them. Only changes made through write() reach later operations.
  virtual HostRows read(Rows rows) = 0;
  virtual HostRows write(Rows rows) = 0;
  // A write() for a caller that sets every value, so that the old ones need not be fetched.
  virtual HostRows overwrite(Rows rows) { return write(rows); }
  // Waits for the operations so far, so that a step which reads nothing still pays for its own work.
  virtual void finish() {}
  // Empty on the CPU. Safe from any thread.
  virtual std::optional<DeviceUsage> device_usage() const { return std::nullopt; }

  // Computes output.count rows.
  virtual void linear(const Linear& linear, Rows input, Rows output) = 0;

  // Stores each row's K and V in its run's blocks, then attends causally. Runs count rows from the start of `qkv`.
  virtual void self_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, Rows qkv, Rows output) = 0;

  // Stores an encoder's K and V, side by side in `kv`, from `position` on.
  virtual void store_cross(const CacheLayer& cache, std::span<std::byte* const> blocks, int position, Rows kv) = 0;
  virtual void cross_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, int keys, Rows queries,
                               Rows output) = 0;
};

std::unique_ptr<Backend> make_backend(const BackendOptions& options);

}  // namespace quire::accel
