#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>

#include "accel/exact.h"

namespace quire::accel::suite {
namespace {

using execution::kBlockTokens;
using execution::KvMode;

constexpr std::array kModes{KvMode::fp32, KvMode::fp16, KvMode::int8, KvMode::turbo4};
// Bytes of all ones are a NaN in fp16 and in fp32.
constexpr int kNanByte = 0xff;

// For values uniform in -1 to 1.
double tolerance_of(KvMode mode) {
  return mode == KvMode::fp32 ? 1e-6 : mode == KvMode::fp16 ? 1e-3 : mode == KvMode::int8 ? 0.02 : 0.25;
}

struct Heads {
  int queries;
  int kv;
  int size;
};

// Each spec has a store of its own.
struct SpecWithStore : AttentionSpec {
  struct Store {
    Backend* backend;
    std::unique_ptr<KvStore> blocks;
    BlockId taken = 0;
  };
  std::shared_ptr<Store> store;
};

// A sequence's blocks, in falling order of id and full of what their last owner left.
class Blocks {
 public:
  Blocks(const SpecWithStore& spec, int tokens, int leftover = kNanByte)
      : table_(allocate_blocks(*spec.store->blocks, spec.store->taken, divide_up(tokens, kBlockTokens))) {
    spec.store->taken += static_cast<BlockId>(table_.size());
    std::ranges::reverse(table_);
    Backend& backend = *spec.store->backend;
    if (!backend.keeps_whole_steps()) {
      for (const BlockId block : table_)
        std::ranges::fill(spec.store->blocks->contents(block), static_cast<std::byte>(leftover));
      return;
    }
    // A device's blocks can only be stored to, so their floats are made of that byte.
    const execution::KvLayout& layout = spec.cache.layout();
    Table left(static_cast<int>(table_.size()) * kBlockTokens, 2 * layout.kv_heads * layout.head_size);
    std::memset(left.values.data(), leftover, left.values.size() * sizeof(float));
    backend.store_cross(spec.cache, table_, 0, all_rows(*upload(backend, left)));
  }

  BlockTable table() const { return table_; }
  // Without the blocks that lie wholly before that position.
  std::vector<BlockId> table_from(int position) const {
    std::vector<BlockId> table = table_;
    std::fill_n(table.begin(), std::max(0, position) / kBlockTokens, execution::kNoBlock);
    return table;
  }

 private:
  std::vector<BlockId> table_;
};

int output_columns(const SpecWithStore& spec) { return spec.query_heads * spec.cache.layout().head_size; }
int kv_columns(const SpecWithStore& spec) { return 2 * spec.cache.layout().kv_heads * spec.cache.layout().head_size; }

Table random_qkv(const SpecWithStore& spec, int tokens, unsigned seed = 21) {
  return Random(seed).table(tokens, output_columns(spec) + kv_columns(spec));
}

Exact prepared_head(const Table& table, int head, int size, const Norm* norm, const float* rotations) {
  Exact rows = head_of(table, head, size);
  for (int row = 0; row < rows.rows; ++row) {
    double* x = rows[row];
    if (norm != nullptr) std::ranges::copy(exact_norm(*norm, {x, x + size}), x);
    for (int low = 0, high = size / 2; rotations != nullptr && high < size; ++low, ++high) {
      const double cosine = rotations[row * size + low];
      const double sine = rotations[row * size + high];
      std::tie(x[low], x[high]) = std::pair(x[low] * cosine - x[high] * sine, x[high] * cosine + x[low] * sine);
    }
  }
  return rows;
}

// The outputs of the last `attended` tokens.
Exact exact_causal(const SpecWithStore& spec, const Table& qkv, int attended) {
  const int size = spec.cache.layout().head_size;
  const int kv_heads = spec.cache.layout().kv_heads;
  Exact output(attended, output_columns(spec));
  for (int head = 0; head < spec.query_heads; ++head) {
    const int key_head = spec.query_heads + head / (spec.query_heads / kv_heads);
    const Exact queries = prepared_head(qkv, head, size, spec.query_norm, spec.rotations);
    const Exact keys = prepared_head(qkv, key_head, size, spec.key_norm, spec.rotations);
    const Exact values = head_of(qkv, key_head + kv_heads, size);
    for (int row = 0, token = qkv.rows - attended; row < attended; ++row, ++token) {
      const int first = spec.window > 0 ? std::max(0, token + 1 - spec.window) : 0;
      // A sink is one more key, whose value is zero.
      Exact seen_keys(token + 2 - first, size);
      Exact seen_values(token + 2 - first, size);
      std::copy(keys[first], keys[token + 1], seen_keys[0]);
      std::copy(values[first], values[token + 1], seen_values[0]);
      if (spec.sinks != nullptr) seen_keys[token + 1 - first][0] = spec.sinks[head] / spec.scale / queries[token][0];
      const int count = token + 1 - first + (spec.sinks != nullptr ? 1 : 0);
      std::ranges::copy(
          exact_attention({queries[token], queries[token + 1]}, seen_keys, seen_values, count, spec.scale).output,
          output[row] + head * size);
    }
  }
  return output;
}

// Feeds the tokens `chunk` at a time, and returns the outputs of the last `attended`.
Table run_causal(Backend& backend, const SpecWithStore& spec, const Table& qkv, int attended, int chunk = 1 << 20,
                 int leftover = kNanByte) {
  const Blocks blocks(spec, qkv.rows, leftover);
  const auto input = upload(backend, qkv);
  const auto output = backend.allocate(qkv.rows, output_columns(spec));
  for (int first = 0; first < qkv.rows; first += chunk) {
    const int count = std::min(chunk, qkv.rows - first);
    const std::vector<BlockId> table = blocks.table_from(spec.window > 0 ? first + 1 - spec.window : 0);
    const SequenceRows run{0, count, first, std::clamp(first + count - (qkv.rows - attended), 0, count), table};
    SpecWithStore step = spec;
    if (step.rotations != nullptr) step.rotations += first * spec.cache.layout().head_size;
    backend.self_attention(step, {&run, 1}, {input.get(), first, count}, {output.get(), first, count});
  }
  return slice(download(backend, *output), qkv.rows - attended, attended);
}

// An encoder's K and V, and some queries of them.
struct Window {
  Window(const SpecWithStore& spec, int keys, int rows, unsigned seed)
      : kv(Random(seed).table(keys, kv_columns(spec))),
        queries(Random(seed + 100).table(rows, output_columns(spec))),
        blocks(spec, keys) {}

  void store(Backend& backend, const SpecWithStore& spec, int chunk) const {
    const auto buffer = upload(backend, kv);
    for (int first = 0; first < kv.rows; first += chunk) {
      backend.store_cross(spec.cache, blocks.table(), first, {buffer.get(), first, std::min(chunk, kv.rows - first)});
    }
  }

  Attended exact(const SpecWithStore& spec, int row, int head) const {
    const int size = spec.cache.layout().head_size;
    const int kv_heads = spec.cache.layout().kv_heads;
    const int kv_head = head / (spec.query_heads / kv_heads);
    const Exact asking = head_of(queries, head, size);
    return exact_attention({asking[row], asking[row + 1]}, head_of(kv, kv_head, size),
                           head_of(kv, kv_heads + kv_head, size), kv.rows, spec.scale);
  }

  Exact exact(const SpecWithStore& spec) const {
    Exact output(queries.rows, queries.columns);
    for (int row = 0; row < queries.rows; ++row) {
      for (int head = 0; head < spec.query_heads; ++head) {
        std::ranges::copy(exact(spec, row, head).output, output[row] + head * spec.cache.layout().head_size);
      }
    }
    return output;
  }

  Table kv;
  Table queries;
  Blocks blocks;
};

// The windows' queries in one call, one after the other.
Table run_cross(Backend& backend, const SpecWithStore& spec, std::initializer_list<const Window*> windows) {
  Table queries(0, output_columns(spec));
  std::vector<SequenceRows> runs;
  for (const Window* window : windows) {
    const int count = window->queries.rows;
    runs.push_back({queries.rows, count, 0, count, window->blocks.table(), spec.watcher != nullptr});
    queries.values.insert(queries.values.end(), window->queries.values.begin(), window->queries.values.end());
    queries.rows += count;
  }
  const auto input = upload(backend, queries);
  const auto output = backend.allocate(queries.rows, queries.columns);
  backend.cross_attention(spec, runs, (*windows.begin())->kv.rows, all_rows(*input), all_rows(*output));
  return download(backend, *output);
}

class CachedAttentions : public BackendTest {
 protected:
  static bool crosses_on_device() { return GetParam().options.board.cross_attention_mask != 0; }

  static std::span<const KvMode> modes() {
    const BoardOptions& board = GetParam().options.board;
    const bool only_floats = board.plain_attention || board.attention == BoardAttention::device;
    return std::span(kModes).first(crosses_on_device() ? 1 : only_floats ? 2 : 4);
  }

  SpecWithStore spec_of(Heads heads, KvMode mode, Backend* backend = nullptr) const {
    if (backend == nullptr) backend = backend_;
    const auto store = std::make_shared<SpecWithStore::Store>(
        SpecWithStore::Store{backend, backend->make_kv_store({2, heads.kv, heads.size, mode})});
    return {{{store->blocks.get(), 1}, heads.queries, 1 / std::sqrt(static_cast<float>(heads.size))}, store};
  }

  SpecWithStore cross_spec(Heads heads, KvMode mode, int keys) const {
    SpecWithStore spec = spec_of(heads, mode);
    backend_->reserve_cross(spec.cache.layout(), keys);
    return spec;
  }
};

TEST_P(CachedAttentions, SeeOnlyTheirWindowAndTheirSinkInAnyChunks) {
  const std::vector<float> sinks{0.5F, 6};
  for (const KvMode mode : modes()) {
    for (const int window : {1, 45, 540}) {
      SpecWithStore spec = spec_of({2, 1, 16}, mode);
      spec.window = window;
      spec.sinks = window == 1 ? nullptr : sinks.data();
      // The queries' windows start and end on both sides of a segment's edge.
      constexpr int kAttended = 80;
      const Table qkv = random_qkv(spec, 1090);
      const Table whole = run_causal(*backend_, spec, qkv, kAttended);
      EXPECT_LT(largest_error(whole, exact_causal(spec, qkv, kAttended)), 2 * tolerance_of(mode)) << window;
      EXPECT_EQ(run_causal(*backend_, spec, qkv, kAttended, 37).values, whole.values) << window;
    }
  }
}

TEST_P(CachedAttentions, StayWithinAMillionthOfTheDoublePrecisionControl) {
  double largest = 0;
  for (const Heads heads : {Heads{4, 4, 64}, Heads{4, 2, 64}, Heads{4, 1, 64}}) {
    const SpecWithStore spec = spec_of(heads, KvMode::fp32);
    for (const int keys : {1, 8, 52, 1500}) {
      const Table qkv = random_qkv(spec, keys);
      const double error = largest_error(run_causal(*backend_, spec, qkv, 1), exact_causal(spec, qkv, 1));
      EXPECT_LT(error, 1e-6) << keys << " keys, " << heads.kv << " KV heads";
      largest = std::max(largest, error);
    }
  }
  fmt::print("largest error of cached attention on {}: {:.3g}\n", GetParam().name, largest);
}

TEST_P(CachedAttentions, AttendCausallyInEveryMode) {
  for (const KvMode mode : modes()) {
    for (const Heads heads :
         {Heads{2, 2, 64}, {7, 1, 16}, {4, 2, 8}, {2, 1, 80}, {1, 1, 6}, {1, 1, 256}, {2, 1, 512}}) {
      if (mode == KvMode::turbo4 && !std::has_single_bit(static_cast<unsigned>(heads.size))) continue;
      const SpecWithStore spec = spec_of(heads, mode);
      const Table qkv = random_qkv(spec, 35);
      EXPECT_LT(largest_error(run_causal(*backend_, spec, qkv, 35), exact_causal(spec, qkv, 35)), tolerance_of(mode))
          << name_of(mode) << ", head size " << heads.size;
    }
  }
}

TEST_P(CachedAttentions, NormaliseAndRotateHeads) {
  for (const int size : {8, 64}) {
    Random random(22);
    const Norm query_norm{Norm::Kind::rms, random.vector(size, 0.6F, 0.2F), {}, 1e-6F};
    const Norm key_norm{Norm::Kind::rms, random.vector(size, 0.6F, 0.2F), {}, 1e-6F};
    Rope rope;
    for (int at = 0; at < size / 2; ++at)
      rope.frequencies.push_back(std::pow(100.F, -2.F * static_cast<float>(at) / static_cast<float>(size)));
    const auto constants = backend_->keep(
        std::array<Constant, 3>{{{query_norm.gain, size}, {key_norm.gain, size}, {rope.frequencies, size / 2}}});
    Table rotations(40, size);
    for (int row = 0; row < rotations.rows; ++row) {
      for (int at = 0; at < size / 2; ++at) {
        const double angle = static_cast<float>(row) * rope.frequencies[at];
        rotations[row][at] = static_cast<float>(std::cos(angle));
        rotations[row][size / 2 + at] = static_cast<float>(std::sin(angle));
      }
    }
    for (const KvMode mode : {KvMode::fp32, modes().back()}) {
      SpecWithStore spec = spec_of({4, 2, size}, mode);
      spec.query_norm = &query_norm;
      spec.key_norm = &key_norm;
      spec.rope = &rope;
      spec.rotations = rotations[0];
      spec.constants = constants.get();
      const Table qkv = random_qkv(spec, 40);
      EXPECT_LT(largest_error(run_causal(*backend_, spec, qkv, 40, 13), exact_causal(spec, qkv, 40)),
                tolerance_of(mode));
    }
  }
}

TEST_P(CachedAttentions, GiveTheSameBitsInChunksOnAnyThreadsAndOverAnyLeftovers) {
  for (const KvMode mode : modes()) {
    SCOPED_TRACE(name_of(mode));
    const SpecWithStore spec = spec_of({6, 2, 32}, mode);
    const Table qkv = random_qkv(spec, 75);
    const Table whole = run_causal(*backend_, spec, qkv, 75);
    for (const int chunk : {1, 5, 33}) EXPECT_TRUE(same_bits(run_causal(*backend_, spec, qkv, 75, chunk), whole));
    // Zeros, and numbers so large that their products overflow.
    for (const int leftover : {0, 0x7b})
      EXPECT_TRUE(same_bits(run_causal(*backend_, spec, qkv, 75, 9, leftover), whole));
    for (const int threads : {1, 3}) EXPECT_TRUE(same_bits(run_causal(*with_threads(threads), spec, qkv, 75), whole));
    EXPECT_TRUE(same_bits(run_causal(*backend_, spec, qkv, 2, 32), slice(whole, 73, 2)));
  }
}

// Long contexts are cut into segments, which one thread or several may compute.
TEST_P(CachedAttentions, GiveTheSameBitsAcrossSegments) {
  for (const KvMode mode : modes()) {
    const SpecWithStore spec = spec_of({3, 1, 32}, mode);
    for (const int length : {515, 1100}) {
      const Table qkv = random_qkv(spec, length);
      const Table many = run_causal(*with_threads(1), spec, qkv, 70);
      for (const int chunk : {1, 7})
        EXPECT_TRUE(same_bits(run_causal(*backend_, spec, qkv, 9, chunk), slice(many, 61, 9)));
    }
  }
}

// A device deals keys out to its segments in turn, and here each gets a second and a third turn.
TEST_P(CachedAttentions, ReachFarBack) {
  for (const int window : {0, 2500}) {
    SpecWithStore spec = spec_of({2, 1, 16}, KvMode::fp32);
    spec.window = window;
    const Table qkv = random_qkv(spec, 4226);
    const Table whole = run_causal(*backend_, spec, qkv, 5);
    EXPECT_LT(largest_error(whole, exact_causal(spec, qkv, 5)), 1e-6);
    EXPECT_TRUE(same_bits(run_causal(*backend_, spec, qkv, 5, 4223), whole));
  }
}

TEST_P(CachedAttentions, GiveTheSameBitsBesideOtherSequences) {
  for (const KvMode mode : modes()) {
    const SpecWithStore spec = spec_of({4, 2, 16}, mode);
    const Table qkv = random_qkv(spec, 90);
    const Blocks first(spec, 50), second(spec, 1), third(spec, 39);
    const std::array<SequenceRows, 3> runs{
        {{0, 50, 0, 50, first.table()}, {50, 1, 0, 1, second.table()}, {51, 39, 0, 39, third.table()}}};
    const auto input = upload(*backend_, qkv);
    const auto output = backend_->allocate(90, output_columns(spec));
    backend_->self_attention(spec, runs, all_rows(*input), all_rows(*output));
    const Table together = download(*backend_, *output);
    for (const SequenceRows& run : runs) {
      EXPECT_TRUE(same_bits(slice(together, run.row, run.count),
                            run_causal(*backend_, spec, slice(qkv, run.row, run.count), run.count)));
    }
  }
}

TEST_P(CachedAttentions, KeepLayersApart) {
  for (const KvMode mode : modes()) {
    const SpecWithStore spec = cross_spec({2, 2, 16}, mode, 40);
    SpecWithStore below = spec;
    below.cache.layer = 0;
    const Window window(spec, 40, 2, 31);
    window.store(*backend_, spec, 40);
    const Table before = run_cross(*backend_, spec, {&window});
    const auto other = upload(*backend_, Random(32).table(40, kv_columns(spec)));
    backend_->store_cross(below.cache, window.blocks.table(), 0, all_rows(*other));
    EXPECT_TRUE(same_bits(run_cross(*backend_, spec, {&window}), before));
    EXPECT_FALSE(same_bits(run_cross(*backend_, below, {&window}), before));
  }
}

TEST_P(CachedAttentions, AttendToAnEncoderInEveryMode) {
  for (const KvMode mode : modes()) {
    SCOPED_TRACE(name_of(mode));
    const SpecWithStore spec = cross_spec({2, 2, 64}, mode, 110);
    const double tolerance = tolerance_of(crosses_on_device() ? KvMode::fp16 : mode);
    const Window first(spec, 110, 1, 33), second(spec, 110, 9, 34);
    first.store(*backend_, spec, 110);
    second.store(*backend_, spec, 25);
    const Table together = run_cross(*backend_, spec, {&first, &second});
    EXPECT_LT(largest_error(slice(together, 0, 1), first.exact(spec)), tolerance);
    EXPECT_LT(largest_error(slice(together, 1, 9), second.exact(spec)), tolerance);
    EXPECT_TRUE(same_bits(run_cross(*backend_, spec, {&first}), slice(together, 0, 1)));
    second.store(*backend_, spec, 110);
    EXPECT_TRUE(same_bits(run_cross(*backend_, spec, {&second}), slice(together, 1, 9)));
  }
}

// The board keeps only some windows on the device.
TEST_P(CachedAttentions, GiveTheSameBitsAmongManyWindows) {
  const SpecWithStore spec = cross_spec({3, 3, 8}, KvMode::fp32, 70);
  std::deque<Window> windows;
  std::vector<Table> alone;
  for (unsigned seed = 0; seed < 11; ++seed) {
    const Window& window = windows.emplace_back(spec, 70, seed == 0 ? 8 : 1, seed);
    window.store(*backend_, spec, 32);
    alone.push_back(run_cross(*backend_, spec, {&window}));
  }
  for (std::size_t at = 0; at < windows.size(); ++at) {
    EXPECT_TRUE(same_bits(run_cross(*backend_, spec, {&windows[at]}), alone[at])) << at;
  }
}

TEST_P(CachedAttentions, ShowTheirWeightsToAWatcher) {
  SpecWithStore spec = cross_spec({2, 2, 16}, KvMode::fp32, 45);
  const Window window(spec, 45, 8, 35);
  window.store(*backend_, spec, 45);
  const Table unwatched = run_cross(*backend_, spec, {&window});
  Table seen(8 * 2, 45);
  spec.watcher = [&](int row, int head, std::span<const float> weights) {
    ASSERT_EQ(weights.size(), 45);
    std::ranges::copy(weights, seen[row * 2 + head]);
  };
  EXPECT_TRUE(same_bits(run_cross(*backend_, spec, {&window}), unwatched));
  Exact expected(seen.rows, seen.columns);
  for (int at = 0; at < seen.rows; ++at) std::ranges::copy(window.exact(spec, at / 2, at % 2).weights, expected[at]);
  EXPECT_LT(largest_error(seen, expected), 1e-7);
}

TEST_P(CachedAttentions, AgreeWithThePortableKernels) {
  for (const KvMode mode : modes()) {
    const SpecWithStore spec = spec_of({4, 2, 64}, mode);
    const Table qkv = random_qkv(spec, 40);
    EXPECT_LT(largest_error(run_causal(*backend_, spec, qkv, 40),
                            run_causal(*portable_twin(), spec_of({4, 2, 64}, mode, portable_twin()), qkv, 40)),
              std::max(1e-6, tolerance_of(mode) / 20))
        << name_of(mode);
  }
}

TEST_P(CachedAttentions, HaveAStoreThatCopiesBlocksAndZeroesReleasedOnes) {
  const std::unique_ptr<KvStore> store = backend_->make_kv_store({1, 1, 16, KvMode::fp32});
  const AttentionSpec spec{{store.get(), 0}, 1, 1};
  const Table qkv = Random(41).table(2, 3 * 16);
  const auto input = upload(*backend_, qkv);
  const auto output = backend_->allocate(2, 16);
  const auto feed = [&](BlockId block, int position) {
    const SequenceRows run{0, 1, position, 1, {&block, 1}};
    backend_->self_attention(spec, {&run, 1}, {input.get(), position, 1}, {output.get(), position, 1});
    return slice(download(*backend_, *output), position, 1);
  };
  // The second is far enough out to lie in another slab.
  const BlockId near = 0, far = 20'000, fresh = 1;
  for (const BlockId block : {near, far, fresh}) store->allocate(block);
  feed(near, 0);
  store->copy(near, far);
  EXPECT_TRUE(same_bits(feed(far, 1), feed(near, 1)));
  EXPECT_FALSE(same_bits(feed(fresh, 1), feed(near, 1)));
  store->release(near);
  store->allocate(near);
  EXPECT_TRUE(same_bits(feed(near, 1), feed(fresh, 1)));
}

#ifdef QUIRE_HAS_BOARD
class CachedAttentionsOnDevice : public CachedAttentions {};

// A row's partial results take 68 KiB here, so the device's scratch holds 120 of them.
TEST_P(CachedAttentionsOnDevice, TakeMoreRowsThanOnePassHolds) {
  constexpr Heads kHeads{256, 32, 64};
  const SpecWithStore spec = spec_of(kHeads, KvMode::fp32);
  const Table qkv = random_qkv(spec, 126);
  const Table whole = run_causal(*backend_, spec, qkv, 124);
  EXPECT_LT(
      largest_error(whole, run_causal(*portable_twin(), spec_of(kHeads, KvMode::fp32, portable_twin()), qkv, 124)),
      1e-6);
  EXPECT_TRUE(same_bits(run_causal(*backend_, spec, qkv, 7), slice(whole, 117, 7)));
}

INSTANTIATE_TEST_SUITE_P(On, CachedAttentionsOnDevice,
                         ::testing::Values(board_target("board_device"), board_target("board_device_baseline")),
                         target_name);
#endif

INSTANTIATE_TEST_SUITE_P(On, CachedAttentions, ::testing::ValuesIn(attention_targets()), target_name);

}  // namespace
}  // namespace quire::accel::suite
