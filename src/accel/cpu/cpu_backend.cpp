#include "accel/cpu/cpu_backend.h"

#include "accel/cpu/encoder_attention.h"
#include "accel/cpu/host_buffer.h"
#include "accel/cpu/packed_linear.h"
#include "base/host.h"

namespace quire::accel::cpu {

CpuBackend::CpuBackend(const BackendOptions& options)
    : precision_(options.precision),
      workers_(kernels_for(options.isa.value_or(supported_isas().back())),
               options.threads ? *options.threads : usable_processors()),
      paged_(workers_) {}

std::unique_ptr<Buffer> CpuBackend::allocate(int rows, int columns) {
  return std::make_unique<HostBuffer>(rows, columns);
}

std::unique_ptr<Linear> CpuBackend::pack(const LinearSpec& spec) {
  return std::make_unique<PackedLinear>(spec, precision_, workers_, arena_);
}

std::unique_ptr<EncoderAttention> CpuBackend::make_encoder_attention(int rows, int heads, int head_size) {
  return cpu::make_encoder_attention(workers_, {rows, heads, head_size, precision_});
}

HostRows CpuBackend::read(Rows rows) { return HostBuffer::view(rows); }

HostRows CpuBackend::write(Rows rows) { return HostBuffer::view(rows); }

void CpuBackend::linear(const Linear& linear, Rows input, Rows output) {
  static_cast<const PackedLinear&>(linear).apply(workers_, read(input), output.count, write(output));
}

void CpuBackend::self_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, Rows qkv, Rows output) {
  paged_.self_attention(spec, runs, read(qkv), write(output));
}

void CpuBackend::store_cross(const CacheLayer& cache, std::span<std::byte* const> blocks, int position, Rows kv) {
  paged_.store(cache, blocks, position, read(kv), kv.count);
}

void CpuBackend::cross_attention(const AttentionSpec& spec, std::span<const CacheRun> runs, int keys, Rows queries,
                                 Rows output) {
  paged_.cross_attention(spec, runs, keys, read(queries), write(output));
}

}  // namespace quire::accel::cpu
