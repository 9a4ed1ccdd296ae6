#include "accel/cpu/cpu_backend.h"

#include <utility>

#include "accel/cpu/encoder_attention.h"
#include "accel/cpu/host_buffer.h"
#include "accel/cpu/host_kv_store.h"
#include "accel/cpu/packed_attention.h"
#include "accel/cpu/packed_linear.h"

namespace quire::accel::cpu {
namespace {

// For layers that are packed without for_model(), and so with no total known.
constexpr Bytes kUnplannedSlabBytes = 256 * kMiB;

}  // namespace

CpuBackend::Shared::Shared(const BackendOptions& options)
    : workers(kernels_for(options.chosen_isa()), options.chosen_threads()), paged(workers) {}

CpuBackend::CpuBackend(const BackendOptions& options)
    : CpuBackend(std::make_shared<Shared>(options), options.precision, kUnplannedSlabBytes) {}

CpuBackend::CpuBackend(std::shared_ptr<Shared> shared, execution::Precision precision, Bytes slab_bytes)
    : precision_(precision), shared_(std::move(shared)), arena_(slab_bytes) {}

std::unique_ptr<Backend> CpuBackend::for_model(execution::Precision precision, Bytes weight_bytes) {
  return std::unique_ptr<Backend>(new CpuBackend(shared_, precision, weight_bytes));
}

std::unique_ptr<KvStore> CpuBackend::make_kv_store(const execution::KvLayout& layout) {
  return std::make_unique<HostKvStore>(layout);
}

std::unique_ptr<Buffer> CpuBackend::allocate(int rows, int columns) {
  return std::make_unique<HostBuffer>(rows, columns);
}

std::unique_ptr<Linear> CpuBackend::pack(const LinearSpec& spec) {
  auto linear = std::make_unique<PackedLinear>(spec, precision_, arena_);
  linear->pack(spec, precision_, shared_->workers);
  return linear;
}

std::unique_ptr<Linear> CpuBackend::reserve(const LinearSpec& spec) {
  return std::make_unique<PackedLinear>(spec, precision_, arena_);
}

std::unique_ptr<EncoderAttention> CpuBackend::make_encoder_attention(int rows, int heads, int head_size) {
  return cpu::make_encoder_attention(shared_->workers, {rows, heads, head_size, precision_});
}

HostRows CpuBackend::read(Rows rows) { return HostBuffer::view(rows); }

HostRows CpuBackend::write(Rows rows) { return HostBuffer::view(rows); }

void CpuBackend::linear(const Linear& linear, Rows input, Rows output, const Linear* next) {
  const auto& packed = static_cast<const PackedLinear&>(linear);
  packed.apply(shared_->workers, read(input), output.count, write(output), static_cast<const PackedLinear*>(next));
}

void CpuBackend::refined_linear(const Linear& linear, Rows input, Rows output) {
  static_cast<const PackedLinear&>(linear).apply_refined(shared_->workers, read(input), output.count, write(output));
}

void CpuBackend::linear_on_thread(const Linear& linear, Rows input, Rows output, int thread) {
  const auto& packed = static_cast<const PackedLinear&>(linear);
  packed.apply_on_thread(shared_->workers, thread, read(input), output.count, write(output));
}

void CpuBackend::grouped_linear(std::span<const RowGroup> groups, std::span<const int> sources, Rows input,
                                Rows output) {
  PackedLinear::apply_grouped(shared_->workers, groups, sources, read(input), write(output));
}

void CpuBackend::self_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, Rows qkv, Rows output) {
  shared_->paged.self_attention(spec, runs, read(qkv), write(output));
}

void CpuBackend::packed_attention(int heads, std::span<const PackedText> texts, Rows qkv, Rows output) {
  attend_within_texts(shared_->workers, heads, output.buffer->columns(), texts, read(qkv), write(output));
}

void CpuBackend::store_cross(const CacheLayer& cache, BlockTable blocks, int position, Rows kv) {
  shared_->paged.store(cache, blocks, position, read(kv), kv.count);
}

void CpuBackend::cross_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, int keys, Rows queries,
                                 Rows output) {
  shared_->paged.cross_attention(spec, runs, keys, read(queries), write(output));
}

}  // namespace quire::accel::cpu
