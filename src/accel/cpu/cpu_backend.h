#pragma once

#include "accel/backend.h"
#include "accel/cpu/paged_attention.h"
#include "accel/cpu/weight_arena.h"
#include "accel/cpu/workers.h"

namespace quire::accel::cpu {

// Runs each operation at once.
class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options);

  ThreadPool& threads() override { return workers_.pool; }
  const VectorMath& math() const override { return workers_.math; }
  execution::Precision precision() const override { return precision_; }

  std::unique_ptr<Buffer> allocate(int rows, int columns) override;
  std::unique_ptr<Linear> pack(const LinearSpec& spec) override;
  std::unique_ptr<EncoderAttention> make_encoder_attention(int rows, int heads, int head_size) override;

  HostRows read(Rows rows) override;
  HostRows write(Rows rows) override;

  void linear(const Linear& linear, Rows input, Rows output) override;
  void self_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, Rows qkv, Rows output) override;
  void store_cross(const CacheLayer& cache, std::span<std::byte* const> blocks, int position, Rows kv) override;
  void cross_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, int keys, Rows queries,
                       Rows output) override;

 private:
  execution::Precision precision_;
  Workers workers_;
  WeightArena arena_;
  PagedAttention paged_;
};

}  // namespace quire::accel::cpu
