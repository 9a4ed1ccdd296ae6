#ifdef QUIRE_HAS_BOARD

#include "accel/board/sizes.h"
#include "accel/grids.h"
#include "support/errors.h"

// What only the board has. Its arithmetic is in the suite that every backend runs.
namespace quire::accel::suite {
namespace {

DeviceUsage usage_of(const Backend& backend) { return backend.device_usage().value_or(DeviceUsage{}); }

LinearSpec qkv_spec(int width) {
  Random random(51);
  LinearSpec spec{Norm{Norm::Kind::layer, random.vector(width), random.vector(width)}};
  for (int part = 0; part < 3; ++part) spec.parts.push_back({matrix_of(random.table(width, width))});
  return spec;
}

// Runs `work` and reads `result`, and returns the traffic of the two.
template <typename Work>
DeviceTraffic traffic_of(Backend& backend, Buffer& result, const Work& work) {
  backend.finish();
  const DeviceTraffic before = usage_of(backend).traffic;
  work();
  backend.read(all_rows(result));
  return usage_of(backend).traffic.since(before);
}

TEST(Board, ChainsQkvIntoOneSubmissionWithTheSameBits) {
  for (const int rows : {1, 40}) {
    std::vector<Table> results;
    for (const int submissions : {1, 3}) {
      Backend& backend = backend_of(board_target(submissions == 1 ? "board" : "board_separate"), 2);
      const auto linear = backend.pack(qkv_spec(48));
      const auto input = upload(backend, Random(52).table(rows, 48));
      const auto output = backend.allocate(rows, 3 * 48);
      const DeviceTraffic traffic =
          traffic_of(backend, *output, [&] { backend.linear(*linear, all_rows(*input), all_rows(*output)); });
      EXPECT_EQ(traffic.submissions, submissions);
      EXPECT_EQ(traffic.count(Dispatch::pack_input), submissions);
      EXPECT_EQ(traffic.count(rows == 1 ? Dispatch::project_row : Dispatch::project_tile), 3);
      EXPECT_EQ(traffic.uploaded, rows * board::row_bytes(48));
      results.push_back(download(backend, *output));
    }
    EXPECT_TRUE(same_bits(results[0], results[1]));
  }
}

TEST(Board, KeepsTheEncodersQkvOnTheDevice) {
  Backend& backend = backend_of(board_target("board"), 2);
  const auto linear = backend.pack(qkv_spec(64));
  const auto attention = backend.make_encoder_attention(50, 2, 32);
  const auto input = upload(backend, Random(53).table(50, 64));
  const auto qkv = backend.allocate(50, 3 * 64);
  const DeviceTraffic traffic = traffic_of(backend, *input, [&] {
    backend.linear(*linear, all_rows(*input), all_rows(*qkv));
    attention->set_keys(all_rows(*qkv));
    attention->attend(all_rows(*qkv), all_rows(*input));
  });
  EXPECT_EQ(traffic.submissions, 1);
  EXPECT_EQ(traffic.uploaded, 50 * board::row_bytes(64));
  EXPECT_EQ(traffic.downloaded, 50 * board::row_bytes(64));
}

TEST(Board, GivesTheSameBitsThroughSharedMemoryAndTexels) {
  for (const int rows : {2, 50}) {
    const auto layer = [&](Backend& backend) {
      const auto linear = backend.pack(qkv_spec(72));
      const auto attention = backend.make_encoder_attention(rows, 2, 36);
      const auto state = upload(backend, Random(55).table(rows, 72));
      const auto qkv = backend.allocate(rows, 3 * 72);
      backend.linear(*linear, all_rows(*state), all_rows(*qkv));
      attention->set_keys(all_rows(*qkv));
      attention->attend(all_rows(*qkv), all_rows(*state));
      return download(backend, *state);
    };
    EXPECT_TRUE(
        same_bits(layer(backend_of(board_target("board"), 2)), layer(backend_of(board_target("board_texel"), 2))));
  }
}

TEST(Board, MovesMoreRowsThanItsStagingHolds) {
  Backend& backend = backend_of(board_target("board"), 2);
  constexpr int kRows = 2 * board::kStagingBytes / board::row_bytes(1) + 77;
  Table identity(1, 1);
  identity[0][0] = 1;
  const auto linear = backend.pack({.parts = {{matrix_of(identity)}}});
  const Table rows = Random(54).table(kRows, 1);
  const auto input = upload(backend, rows);
  const auto output = backend.allocate(kRows, 1);
  backend.linear(*linear, all_rows(*input), all_rows(*output));
  EXPECT_EQ(largest_error(download(backend, *output), rows), 0);
}

TEST(Board, TakesFromItsPoolWhatTheMeterCountsAndRefusesMore) {
  BackendOptions options = board_target("board_pool").options;
  options.board.pool = board::kCommonBytes + kMiB;
  options.board.cross_attention_mask = 0b101;
  const auto load = [](Allocator& allocator) {
    allocator.reserve_cross({3, 2, 16, execution::KvMode::fp32}, 100);
    return std::tuple(allocator.pack(qkv_spec(70)), allocator.allocate(33, 70),
                      allocator.make_encoder_attention(33, 2, 16));
  };
  const std::unique_ptr<Meter> meter = make_meter(options);
  load(*meter);
  const auto backend = make_backend(options);
  const auto loaded = load(*backend);
  EXPECT_EQ(usage_of(*backend).pool_used, board::kCommonBytes + meter->device_bytes());
  EXPECT_ERROR(backend->allocate(1024, 256), "raise --board-pool");
  EXPECT_EQ(download(*backend, *std::get<1>(loaded)).values, Table(33, 70).values);
  EXPECT_ERROR(meter->reserve_cross({2, 2, 16, execution::KvMode::fp32}, 100), "names layer 2, but the decoder has 2");
}

TEST(Board, TakesNoMoreForALayerThanTheCpuDoes) {
  const Matrix floats{.rows = 2048, .columns = 2048};
  std::vector<std::pair<execution::Precision, Matrix>> cases{{execution::Precision::int8, floats},
                                                             {execution::Precision::int4, floats}};
  for (const GridFormat format : kGridFormats)
    cases.emplace_back(execution::Precision::int8,
                       Matrix{.rows = 2048, .columns = 2048, .quantized = true, .grid = format});
  for (const auto& [precision, matrix] : cases) {
    const std::unique_ptr<Meter> board = make_meter({.kind = BackendKind::board, .precision = precision});
    const std::unique_ptr<Meter> cpu = make_meter({.precision = precision});
    for (Meter* meter : {board.get(), cpu.get()}) meter->pack({.parts = {{matrix}}});
    EXPECT_LE(board->device_bytes(), board::pool_charge(cpu->weight_bytes()));
  }
}

TEST(Board, GivesIntegerProductsTheSameBitsWithAndWithoutItsFeatures) {
  const LinearSpec spec{
      .parts = {{grid_matrix(kGridFormats[5], 70, 768, 56)}, {grid_matrix(kGridFormats[7], 30, 768, 57)}}};
  for (const int rows : {1, 40}) {
    const auto product_on = [&](const char* target) {
      Backend& backend = backend_of(board_target(target), 2);
      const auto input = upload(backend, Random(58).table(rows, 768));
      const auto output = backend.allocate(rows, 100);
      backend.linear(*backend.pack(spec), all_rows(*input), all_rows(*output));
      return download(backend, *output);
    };
    EXPECT_TRUE(same_bits(product_on("board_int4"), product_on("board_int4_baseline")));
    EXPECT_TRUE(same_bits(product_on("board_int4_texel"), product_on("board_int4_baseline")));
  }
  EXPECT_TRUE(usage_of(backend_of(board_target("board_int4_baseline"), 2)).features.empty());
}

TEST(Board, GetsItsPoolBackFromAModelThatIsFreed) {
  Backend& shared = backend_of(board_target("board_cross"), 2);
  shared.finish();
  const Bytes before = usage_of(shared).pool_used;
  {
    const std::unique_ptr<Backend> backend = shared.for_model(execution::Precision::fp16, /*weight_bytes=*/0);
    backend->reserve_cross({2, 2, 16, execution::KvMode::fp32}, 100);
    const auto linear = backend->pack(qkv_spec(70));
    backend->finish();
    EXPECT_GT(usage_of(shared).pool_used, before);
  }
  EXPECT_EQ(usage_of(shared).pool_used, before);
}

}  // namespace
}  // namespace quire::accel::suite

#endif
