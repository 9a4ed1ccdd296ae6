#include <algorithm>
#include <cmath>
#include <numeric>

#include "accel/exact.h"

namespace quire::accel::suite {
namespace {

// Texts that lie end to end.
class Pack {
 public:
  Pack(std::vector<int> lengths, int heads, int head_size, float spread = 1)
      : lengths_(std::move(lengths)),
        heads_(heads),
        size_(head_size),
        qkv_(Random(21).table(std::reduce(lengths_.begin(), lengths_.end()), 3 * heads * head_size, spread)) {}

  // Each text's queries are asked for `chunk` at a time.
  Table run(Backend& backend, int chunk = 1000) const {
    std::vector<PackedText> texts;
    int start = 0;
    for (const int length : lengths_) {
      for (int first = 0; first < length; first += chunk)
        texts.push_back({start, length, start + first, std::min(chunk, length - first), start + first});
      start += length;
    }
    const auto qkv = upload(backend, qkv_);
    const auto output = backend.allocate(qkv_.rows, heads_ * size_);
    backend.packed_attention(heads_, texts, all_rows(*qkv), all_rows(*output));
    return download(backend, *output);
  }

  Exact exact() const {
    Exact output(qkv_.rows, heads_ * size_);
    int start = 0;
    for (const int length : lengths_) {
      const Table text = slice(qkv_, start, length);
      for (int head = 0; head < heads_; ++head) {
        const auto part = [&](int index) { return head_of(text, index * heads_ + head, size_); };
        const Exact queries = part(0);
        const Exact keys = part(1);
        const Exact values = part(2);
        for (int row = 0; row < length; ++row) {
          const auto attended =
              exact_attention({queries[row], queries[row + 1]}, keys, values, length, 1 / std::sqrt(size_));
          std::ranges::copy(attended.output, output[start + row] + head * size_);
        }
      }
      start += length;
    }
    return output;
  }

 private:
  std::vector<int> lengths_;
  int heads_;
  int size_;
  Table qkv_;
};

using PackedAttentions = BackendTest;

TEST_P(PackedAttentions, MatchDoublePrecisionWithinEachText) {
  for (const auto [heads, size] : {std::array{2, 32}, {3, 26}, {1, 1}, {1, kMaxPackedHeadSize}}) {
    const Pack pack({1, 17, 48, 2, 49, 101}, heads, size);
    EXPECT_LT(largest_error(pack.run(*backend_), pack.exact()), 1e-6) << heads << " heads of " << size;
  }
}

// Scores reach the hundreds, whose exponentials overflow unless the largest is taken off.
TEST_P(PackedAttentions, SurviveSharpScores) {
  const Pack pack({132}, 1, 64, 12);
  EXPECT_LT(largest_error(pack.run(*backend_), pack.exact()), 1e-3);
}

TEST_P(PackedAttentions, GiveTheSameBitsInAnyTilesAndOnAnyThreads) {
  const Pack pack({5, 100}, 2, 32, 2);
  const Table whole = pack.run(*backend_);
  for (const int chunk : {1, 7, 33}) EXPECT_TRUE(same_bits(pack.run(*backend_, chunk), whole)) << chunk;
  for (const int threads : {1, 3}) EXPECT_TRUE(same_bits(pack.run(*with_threads(threads)), whole));
}

INSTANTIATE_TEST_SUITE_P(On, PackedAttentions, ::testing::ValuesIn(float_targets()), target_name);

}  // namespace
}  // namespace quire::accel::suite
