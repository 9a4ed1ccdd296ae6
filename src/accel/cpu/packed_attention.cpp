#include "accel/cpu/packed_attention.h"

#include <algorithm>

namespace quire::accel::cpu {

// A task takes one head of every `shares`-th block of queries, so that many short texts do not make as many tasks.
void attend_within_texts(Workers& workers, int heads, int width, std::span<const PackedText> texts, HostRows qkv,
                         HostRows output) {
  constexpr int kBlockQueries = 64;
  constexpr int kLeastTasksPerThread = 4;
  const int size = width / heads;
  const int shares = divide_up(kLeastTasksPerThread * workers.pool.size(), heads);
  workers.pool.run(heads * shares, [&](int task, int /*thread*/) {
    const int column = task / shares * size;
    int block = 0;
    for (const PackedText& text : texts) {
      float* queries = qkv[text.first_row] + column;
      float* keys = queries + width;
      const PackedHead head{
          .keys = {keys, qkv.stride}, .values = {keys + width, qkv.stride}, .count = text.rows, .size = size};
      for (int first = 0; first < text.queries; first += kBlockQueries, ++block) {
        if (block % shares != task % shares) continue;
        workers.kernels.attend_packed(head, {qkv[text.first_query + first] + column, qkv.stride},
                                      std::min(kBlockQueries, text.queries - first),
                                      {output[text.first_output + first] + column, output.stride});
      }
    }
  });
}

}  // namespace quire::accel::cpu
