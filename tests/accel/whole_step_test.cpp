#ifdef QUIRE_HAS_BOARD

#include <algorithm>
#include <cmath>
#include <numeric>

#include "accel/device_head.h"
#include "accel/exact.h"
#include "accel/grids.h"
#include "support/errors.h"

// What a board that keeps whole steps does beside attention, which is in the suite that every backend runs.
namespace quire::accel::suite {
namespace {

using execution::KvMode;
using execution::Precision;

class WholeSteps : public BackendTest {
 protected:
  DeviceUsage usage() const { return backend_->device_usage().value_or(DeviceUsage{}); }
};

Table table_of(const Matrix& matrix) {
  Table table(matrix.rows, matrix.columns);
  matrix.read(0, matrix.rows, table[0]);
  return table;
}

TEST_P(WholeSteps, MapRowsAsTheHostDoes) {
  Random random(61);
  const Norm layer{Norm::Kind::layer, random.vector(150, 1, 0.5F), random.vector(150)};
  const Norm pieces{Norm::Kind::rms, random.vector(50, 1, 0.5F)};
  const auto constants =
      backend_->keep(std::array<Constant, 3>{{{layer.gain, 150}, {layer.bias, 150}, {pieces.gain, 50}}});
  const Table inputs = random.table(3, 200);
  const Table before = random.table(3, 160);
  for (const RowMap::Join join : {RowMap::Join::replace, RowMap::Join::add, RowMap::Join::multiply}) {
    for (const Norm* norm : {&layer, &pieces, static_cast<const Norm*>(nullptr)}) {
      const RowMap map{
          .columns = 150, .first_column = 37, .norm = norm, .scale = 0.75F, .join = join, .constants = constants.get()};
      Exact expected(3, 160);
      std::ranges::copy(before.values, expected.values.begin());
      const int size = norm != nullptr ? static_cast<int>(norm->gain.size()) : 150;
      for (int at = 0; at < 3 * 150; at += size) {
        std::vector<double> piece(inputs[at / 150] + 37 + at % 150, inputs[at / 150] + 37 + at % 150 + size);
        if (norm != nullptr) piece = exact_norm(*norm, piece);
        double* target = expected[at / 150] + at % 150;
        std::transform(piece.begin(), piece.end(), target, target, [join](double value, double old) {
          return join == RowMap::Join::add ? old + 0.75 * value
                                           : 0.75 * value * (join == RowMap::Join::multiply ? old : 1);
        });
      }
      for (Backend* backend : {backend_, portable_twin()}) {
        const auto input = upload(*backend, inputs);
        const auto output = upload(*backend, before);
        backend->map_rows(map, all_rows(*input), all_rows(*output));
        EXPECT_LT(largest_error(download(*backend, *output), expected), 2e-6);
      }
    }
  }
}

TEST_P(WholeSteps, ReadEmbeddingsFromEveryFormat) {
  const std::vector<int> wanted{41, 0, 17, 41};
  const auto error_at = [&](Precision precision, const Matrix& matrix) {
    const std::unique_ptr<Backend> backend = backend_->for_model(precision, 0);
    const Table all = table_of(matrix);
    const auto output = backend->allocate(4, matrix.columns);
    backend->add_weights(*backend->pack({.parts = {{matrix}}}), wanted, all_rows(*output));
    Table expected(4, matrix.columns);
    for (int row = 0; row < 4; ++row) std::copy_n(all[wanted[row]], all.columns, expected[row]);
    return largest_error(download(*backend, *output), expected) / std::ranges::max(all.values);
  };
  for (const GridFormat format : kGridFormats)
    EXPECT_LT(error_at(Precision::int8, grid_matrix(format, 42, 512, 62)), 1e-6);
  // The rotation of these widths reflects among one, five and four parts.
  for (const int width : {100, 320, 512}) {
    const Matrix matrix = matrix_of(Random(63).table(42, width));
    EXPECT_LT(error_at(Precision::fp16, matrix), 1. / 4000);
    EXPECT_LT(error_at(Precision::int8, matrix), 0.025);
    EXPECT_LT(error_at(Precision::int4, matrix), 0.3);
  }
}

// A dispatch reaches 524,272 outputs, so this table lies in two slabs.
TEST_P(WholeSteps, ReadEmbeddingsFromEverySlab) {
  const auto read = [](int first, int count, float* out) {
    for (int row = 0; row < count; ++row) out[row] = static_cast<float>((first + row) % 2039);
  };
  const std::vector<int> wanted{524'272, 3, 524'271, 524'299};
  const auto output = backend_->allocate(4, 1);
  backend_->add_weights(*backend_->pack({.parts = {{{524'300, 1, read}}}}), wanted, all_rows(*output));
  const Table found = download(*backend_, *output);
  for (int row = 0; row < 4; ++row) EXPECT_EQ(found[row][0], wanted[row] % 2039);
}

// With a window of one key, a row needs only its own block, and its output is its own value.
TEST_P(WholeSteps, TurnHeadsPreciselyAtAnyPosition) {
  const Rope rope{.frequencies = {1, 0.37F, 1e-3F, 0}, .long_frequencies = {0.5F, 0.11F, 1e-5F, 0}, .amplitude = 1.25F};
  const auto constants = backend_->keep(std::array<Constant, 2>{{{rope.frequencies, 4}, {rope.long_frequencies, 4}}});
  const std::unique_ptr<KvStore> store = backend_->make_kv_store({1, 1, 12, KvMode::fp32});
  store->allocate(0);
  const AttentionSpec spec{.cache = {store.get(), 0},
                           .query_heads = 1,
                           .scale = 1,
                           .rope = &rope,
                           .window = 1,
                           .constants = constants.get()};
  const Table heads = Random(64).table(1, 3 * 12);
  for (const int position : {0, 1, 777, 131'071, 1'000'003}) {
    for (const bool is_long : {false, true}) {
      std::vector<BlockId> table(position / execution::kBlockTokens + 1, execution::kNoBlock);
      table.back() = 0;
      const SequenceRows run{
          .row = 0, .count = 1, .position = position, .num_outputs = 1, .block_table = table, .is_long = is_long};
      const auto qkv = upload(*backend_, heads);
      const auto output = backend_->allocate(1, 12);
      backend_->self_attention(spec, {&run, 1}, all_rows(*qkv), all_rows(*output));
      EXPECT_TRUE(std::equal(heads[0] + 24, heads[1], download(*backend_, *output)[0]));

      // The query was turned where it lay.
      Exact expected(1, 3 * 12);
      std::ranges::copy(heads.values, expected[0]);
      for (int at = 0; at < 4; ++at) {
        const double angle = static_cast<float>(position) * (is_long ? rope.long_frequencies : rope.frequencies)[at];
        expected[0][at] = 1.25 * (heads[0][at] * std::cos(angle) - heads[0][4 + at] * std::sin(angle));
        expected[0][4 + at] = 1.25 * (heads[0][4 + at] * std::cos(angle) + heads[0][at] * std::sin(angle));
      }
      EXPECT_LT(largest_error(download(*backend_, *qkv), expected), 4e-7) << position;
    }
  }
}

TEST_P(WholeSteps, TakeExactlyTheirBlocksFromThePool) {
  backend_->finish();
  const Bytes before = usage().pool_used;
  const std::unique_ptr<KvStore> store = backend_->make_kv_store({3, 1, 16, KvMode::fp16});
  allocate_blocks(*store, 0, 5);
  EXPECT_EQ(usage().pool_used, before + 5 * store->layout().block_bytes());
  store->release(1);
  store->release(4);
  EXPECT_EQ(usage().pool_used, before + 3 * store->layout().block_bytes());
  EXPECT_ERROR(backend_->make_kv_store({1, 1, 32, KvMode::int8}), "fp32 and fp16 K/V, not int8");
}

TEST_P(WholeSteps, TakeForAHeadWhatTheMeterCounts) {
  const Matrix weights = matrix_of(Table(9000, 70));
  const auto linear = backend_->pack({.parts = {{weights}}});
  const std::vector<float> mean(weights.columns);
  const std::vector<float> offsets(weights.rows);
  const HeadSpec spec{linear.get(),       weights,         mean, mean, offsets, std::nullopt, 0,
                      /*state_rows=*/300, /*scan_rows=*/40};
  const std::unique_ptr<Meter> meter = make_meter(GetParam().options);
  meter->make_head(spec);
  backend_->finish();
  const Bytes before = usage().pool_used;
  const std::unique_ptr<DeviceHead> head = backend_->make_head(spec);
  EXPECT_EQ(usage().pool_used, before + meter->device_bytes());
}

// A head whose weights are exact in fp16, over more tokens than one round of its shaders takes.
class GivenHead {
 public:
  static constexpr int kVocabulary = 17'000;
  static constexpr int kWidth = 8;

  GivenHead(Backend& backend, std::optional<float> cap, float error_factor) : cap_(cap) {
    for (float& weight : weights_.values) weight = std::round(weight * 512) / 512;
    // A tie, which the earlier token wins.
    std::copy_n(weights_[5], kWidth, weights_[16'900]);
    offsets_[5] = 30;
    offsets_[16'900] = 30;
    linear_ = backend.pack({.parts = {{matrix_of(weights_)}}});
    head = backend.make_head(
        {linear_.get(), matrix_of(weights_), mean_state_, mean_row_, offsets_, cap, error_factor, 3, 3});
    states = upload(backend, states_);
    logits = backend.allocate(3, kVocabulary);
  }

  double product(int row, Token token, bool centred) const {
    double sum = 0;
    for (int at = 0; at < kWidth; ++at)
      sum += (static_cast<double>(states_[row][at]) - (centred ? mean_state_[at] : 0)) * weights_[token][at];
    return sum;
  }

  double logit(int row, Token token) const {
    const double sum = product(row, token, /*centred=*/true) + offsets_[token] +
                       std::inner_product(mean_row_.begin(), mean_row_.end(), states_[row], 0.);
    return cap_ ? *cap_ * std::tanh(sum / *cap_) : sum;
  }

  // The best first.
  Tokens allowed(int row, Token first, Token end, const ShortlistRequest& request) const {
    std::vector<std::pair<double, Token>> ranked;
    for (Token token = first; token < end; ++token) {
      const auto holds = [token](TokenRange range) { return range.first <= token && token < range.end; };
      if (std::ranges::none_of(request.masked, holds)) ranked.emplace_back(-logit(row, token), token);
    }
    std::ranges::sort(ranked);
    Tokens tokens(ranked.size());
    std::ranges::transform(ranked, tokens.begin(), [](const auto& entry) { return entry.second; });
    return tokens;
  }

 private:
  Random random_{65};
  Table weights_ = random_.table(kVocabulary, kWidth);
  Table states_ = random_.table(3, kWidth, 2);
  std::vector<float> mean_state_ = random_.vector(kWidth);
  std::vector<float> mean_row_ = random_.vector(kWidth);
  std::vector<float> offsets_ = random_.vector(kVocabulary);
  std::optional<float> cap_;
  std::unique_ptr<Linear> linear_;

 public:
  std::unique_ptr<DeviceHead> head;
  std::unique_ptr<Buffer> states;
  std::unique_ptr<Buffer> logits;
};

TEST_P(WholeSteps, ShortlistTheBestTokensOnEachSideOfASplit) {
  for (const std::optional<float> cap : {std::optional<float>(), std::optional(30.F)}) {
    const GivenHead given(*backend_, cap, /*error_factor=*/0);
    ShortlistRequest masking{
        .length = kLongestShortlist, .masked = {{0, 3}, {300, 9000}, {16'490, INT32_MAX}}, .split = 16'485};
    for (Token token = 9001; token < 16'000; token += 70) masking.masked.push_back({token, token + 33});
    const ShortlistRequest plain{.length = 3};
    const std::array<const ShortlistRequest*, 3> requests{&masking, nullptr, &plain};
    given.head->scan(all_rows(*given.states), requests, all_rows(*given.logits));
    EXPECT_NEAR(backend_->read({given.logits.get(), 1, 1})[0][77], given.product(1, 77, /*centred=*/true), 1e-5);

    for (const int row : {0, 2}) {
      const ShortlistRequest& request = *requests[row];
      const std::array<Token, 3> edges{0, request.split.value_or(GivenHead::kVocabulary), GivenHead::kVocabulary};
      for (int zone = 0; zone < 2; ++zone) {
        const Shortlist list = given.head->shortlists(row).zones[zone];
        const Tokens expected = given.allowed(row, edges[zone], edges[zone + 1], request);
        ASSERT_EQ(list.best.size(), std::min<std::size_t>(request.length, expected.size()));
        double rest = 0;
        for (std::size_t rank = 0; rank < expected.size(); ++rank) {
          if (rank >= list.best.size()) {
            rest += std::exp(given.logit(row, expected[rank]));
            continue;
          }
          EXPECT_EQ(list.best[rank].token, expected[rank]);
          EXPECT_NEAR(list.best[rank].logit, given.logit(row, expected[rank]), 2e-5);
        }
        EXPECT_NEAR(std::exp(static_cast<double>(list.rest)), rest, 2e-5 * rest);
      }
    }
    EXPECT_EQ(given.head->shortlists(0).zones[0].contenders, 1);
    EXPECT_EQ(given.head->shortlists(2).zones[0].contenders, 2);
  }
}

TEST_P(WholeSteps, ListEveryContenderAndScoreThemAgain) {
  const GivenHead given(*backend_, std::nullopt, /*error_factor=*/1e3F);
  const ShortlistRequest request;
  backend_->finish();
  const DeviceTraffic before = usage().traffic;
  given.head->scan(all_rows(*given.states), std::array{&request, &request, &request}, all_rows(*given.logits));
  for (int row = 0; row < 3; ++row) EXPECT_EQ(given.head->shortlists(row).zones[0].contenders, kLongestShortlist);
  const std::vector<DeviceHead::Pair> pairs{{2, 16'999}, {0, 4}, {2, 0}};
  const std::vector<float> products = given.head->exact_products(all_rows(*given.states), pairs);
  for (std::size_t at = 0; at < pairs.size(); ++at)
    EXPECT_NEAR(products[at], given.product(pairs[at].row, pairs[at].token, /*centred=*/false), 1e-6);
  EXPECT_EQ(usage().traffic.since(before).submissions, 2);
  EXPECT_LT(usage().traffic.since(before).downloaded, 3 * kKiB);
}

INSTANTIATE_TEST_SUITE_P(On, WholeSteps,
                         ::testing::Values(board_target("board_device"), board_target("board_device_baseline")),
                         target_name);

}  // namespace
}  // namespace quire::accel::suite

#endif
