#pragma once

#include <memory>

#include "accel/backend.h"
#include "accel/cpu/paged_attention.h"
#include "accel/cpu/weight_arena.h"
#include "accel/cpu/workers.h"

namespace quire::accel::cpu {

// Runs each operation at once.
class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options);

  ThreadPool& threads() override { return shared_->workers.pool; }
  const VectorMath& math() const override { return shared_->workers.math; }
  execution::Precision precision() const override { return precision_; }
  std::unique_ptr<Backend> for_model(execution::Precision precision, Bytes weight_bytes) override;
  std::unique_ptr<KvStore> make_kv_store(const execution::KvLayout& layout) override;

  std::unique_ptr<Buffer> allocate(int rows, int columns) override;
  std::unique_ptr<Linear> pack(const LinearSpec& spec) override;
  std::unique_ptr<Linear> reserve(const LinearSpec& spec) override;
  std::unique_ptr<EncoderAttention> make_encoder_attention(int rows, int heads, int head_size) override;

  HostRows read(Rows rows) override;
  HostRows write(Rows rows) override;

  void linear(const Linear& linear, Rows input, Rows output, const Linear* next) override;
  void refined_linear(const Linear& linear, Rows input, Rows output) override;
  bool computes_on_threads() const override { return true; }
  void linear_on_thread(const Linear& linear, Rows input, Rows output, int thread) override;
  void grouped_linear(std::span<const RowGroup> groups, std::span<const int> sources, Rows input, Rows output) override;
  void self_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, Rows qkv, Rows output) override;
  void packed_attention(int heads, std::span<const PackedText> texts, Rows qkv, Rows output) override;
  void store_cross(const CacheLayer& cache, BlockTable blocks, int position, Rows kv) override;
  void cross_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, int keys, Rows queries,
                       Rows output) override;

 private:
  // What the backends of all models have in common.
  struct Shared {
    explicit Shared(const BackendOptions& options);

    Workers workers;
    PagedAttention paged;
  };

  CpuBackend(std::shared_ptr<Shared> shared, execution::Precision precision, Bytes slab_bytes);

  execution::Precision precision_;
  std::shared_ptr<Shared> shared_;
  WeightArena arena_;
};

}  // namespace quire::accel::cpu
