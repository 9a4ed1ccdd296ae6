#pragma once

#include <optional>
#include <span>
#include <vector>

#include "accel/board/attention/step_table.h"

namespace quire::accel::board {

// Records one layer's work on a DeviceKvStore. A device that uses addresses reaches every block from one dispatch. Any
// other has too few bindings for that, and takes a dispatch for each block.
class CachedAttention {
 public:
  // The spec must outlive it.
  CachedAttention(Queue& queue, Tables& tables, const AttentionSpec& spec);

  // Prepares each row's heads, and stores its K and V. With no query heads, a row holds only those two.
  void store(std::span<const SequenceRows> runs, Rows input);
  // Each run's wanted rows attend to `cross_keys` keys, or else causally.
  void attend(std::span<const SequenceRows> runs, std::optional<int> cross_keys, Rows input, Rows output);

 private:
  using Pass = std::vector<Stretch>;

  // As the shaders declare them.
  struct HeadPart {
    int heads, column;
    std::uint32_t gain;
    float epsilon;
  };
  struct Storing {
    int first_entry, first_head, stride, head_size, turned_size;
    std::uint32_t frequencies, long_frequencies;
    float amplitude;
    HeadPart query, key, value;
  };
  struct Attending {
    int first_tile, first_head, first_segment, first_key, end_key, resumes, stride, query_column, head_size, heads,
        group, segments, window;
    float scale;
    std::uint32_t first_score;
    int entries;
  };

  std::vector<Pass> passes_of(std::span<const Stretch> stretches, int most_rows, int row_columns) const;
  Storing storing_for(Rows input) const;
  void store_pass(const Pass& pass, Storing storing, Rows input);
  void attend_pass(const Pass& pass, int segments, Rows input, Rows output);
  void attend_by_blocks(const Stretch& stretch, int tiles, Attending attending, const Range& input, const Range& table);
  void show_weights(const Pass& pass, const Attending& attending);
  Bytes partial_bytes(int segments) const;
  bool is_watched(const Stretch& stretch) const;
  void hold_blocks(const Pass& pass) const;
  // Of this layer, in what a shader is given of a block.
  int first_head() const { return addressed_ ? spec_.cache.layer * layout_.kv_heads : 0; }
  Range layer_in(const Stretch& stretch, int block) const;
  Shader shader(Dispatch kind) const;

  Queue& queue_;
  Tables& tables_;
  const AttentionSpec& spec_;
  const DeviceKvStore& store_;
  const execution::KvLayout& layout_;
  bool addressed_;
  std::vector<int> watched_heads_;
};

}  // namespace quire::accel::board
