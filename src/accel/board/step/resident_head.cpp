#include "accel/board/step/resident_head.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "accel/board/step/row_maps.h"

namespace quire::accel::board {
namespace {

// As in shaders/step/shortlist.glsl.
constexpr int kChunkTokens = 4 * kLanes;
struct RequestFields {
  std::uint32_t length, split;
  float steepness;
  std::uint32_t masks, mask_count, adjustments, adjustment_count;
};
struct ZoneFields {
  float count, contenders, rest;
  float tokens_and_logits[kLongestShortlist][2];
};
struct ListFields {
  float common_term, reach;
  ZoneFields zones[2];
};
static_assert(sizeof(ListFields) == kListColumns * sizeof(float));
static_assert(device_stride(kListColumns) == 192);

// The scores of exact products take this much of the scratch, and their rows the rest.
constexpr Bytes kExactScoreBytes = 64 * kKiB;

}  // namespace

ResidentHead::ResidentHead(const HeadSpec& spec, Queue& queue, Tables& tables, ThreadPool& threads)
    : spec_(spec),
      linear_(static_cast<const ResidentLinear&>(*spec.linear)),
      queue_(queue),
      tables_(tables),
      threads_(threads),
      constants_(queue, constants_of(spec)),
      centred_(queue, spec.scan_rows, width()),
      lists_(queue, spec.state_rows, kListColumns) {}

void ResidentHead::embed(std::span<const Token> tokens, Rows output) {
  linear_.record_gather(queue_, tables_.send({tokens.begin(), tokens.end()}), output, /*adds=*/false);
  record_row_map(queue_, {.columns = width(), .constants = &constants_}, output, output, spec_.mean_row);
}

void ResidentHead::scan(Rows states, std::span<const ShortlistRequest* const> requests, Rows logits) {
  using Use = MirroredBuffer::Use;
  const Rows centred{&centred_, 0, states.count};
  const Rows list_rows{&lists_, states.first, states.count};
  const Range lists = MirroredBuffer::on_device(list_rows, Use::replace);
  const struct {
    int width, stride;
    std::uint32_t mean_state, mean_row;
    float error_factor;
  } centring{width(), device_stride(width()), constants_.offset_of(spec_.mean_state),
             constants_.offset_of(spec_.mean_row), spec_.error_factor};
  queue_.dispatch({Dispatch::centre},
                  {MirroredBuffer::on_device(states, Use::read), constants_.range(),
                   MirroredBuffer::on_device(centred, Use::replace), lists},
                  centring, {states.count});
  linear_.record(queue_, centred, logits, {});
  if (std::ranges::count(requests, nullptr) == std::ssize(requests)) return;
  record_shortlists(requests, logits, lists);
  MirroredBuffer::fetch(list_rows);
}

Words ResidentHead::table_of(std::span<const ShortlistRequest* const> requests) const {
  const auto within = [this](Token token) { return static_cast<std::uint32_t>(std::clamp(token, 0, vocabulary())); };
  constexpr std::size_t kRequestWords = sizeof(RequestFields) / sizeof(std::uint32_t);
  Words table(kRequestWords * requests.size());
  const auto next_word = [&] { return static_cast<std::uint32_t>(table.size()); };
  for (std::size_t row = 0; row < requests.size(); ++row) {
    if (requests[row] == nullptr) continue;
    const ShortlistRequest& request = *requests[row];
    RequestFields fields{.length = static_cast<std::uint32_t>(std::max(request.length, 1)),
                         .split = within(request.split.value_or(vocabulary())),
                         .steepness = request.steepness,
                         .masks = next_word(),
                         .mask_count = static_cast<std::uint32_t>(request.masked.size()),
                         .adjustment_count = static_cast<std::uint32_t>(request.adjustments.size())};
    for (const TokenRange& range : request.masked) table.insert(table.end(), {within(range.first), within(range.end)});
    fields.adjustments = next_word();
    for (const TokenAdjustment& adjustment : request.adjustments)
      std::ranges::copy(std::bit_cast<std::array<std::uint32_t, 4>>(adjustment), std::back_inserter(table));
    std::memcpy(&table[kRequestWords * row], &fields, sizeof fields);
  }
  return table;
}

void ResidentHead::record_shortlists(std::span<const ShortlistRequest* const> requests, Rows logits,
                                     const Range& lists) {
  const Range scanned = MirroredBuffer::on_device(logits, MirroredBuffer::Use::change);
  const Range table = tables_.send(table_of(requests));
  const int stride = device_stride(logits.buffer->columns());
  const int chunks = divide_up(vocabulary(), kChunkTokens);
  const struct {
    int vocabulary, stride;
    std::uint32_t offsets;
    float cap;
  } finishing{vocabulary(), stride, constants_.offset_of(spec_.offsets), spec_.cap.value_or(0)};
  queue_.dispatch({Dispatch::finish_logits}, {scanned, table, constants_.range(), lists}, finishing,
                  {chunks, logits.count});

  const std::array zoning{vocabulary(), stride, chunks};
  constexpr int kZones = std::tuple_size_v<decltype(Shortlists::zones)>;
  queue_.dispatch({Dispatch::summarise}, {scanned, table, queue_.scratch()}, zoning, {chunks, logits.count, kZones});
  queue_.dispatch({Dispatch::shortlist}, {scanned, table, queue_.scratch(), lists}, zoning, {1, logits.count, kZones});
}

Shortlists ResidentHead::shortlists(int row) {
  ListFields fields;
  std::memcpy(&fields, MirroredBuffer::on_host({&lists_, row, 1}, MirroredBuffer::Use::read).data, sizeof fields);
  const auto list_of = [](const ZoneFields& zone) {
    Shortlist list{.contenders = static_cast<int>(zone.contenders), .rest = zone.rest};
    for (const auto& [token, logit] : std::span(zone.tokens_and_logits).first(static_cast<std::size_t>(zone.count)))
      list.best.push_back({static_cast<Token>(token), logit});
    return list;
  };
  return {.zones = {list_of(fields.zones[0]), list_of(fields.zones[1])}, .error_bound = fields.reach};
}

std::vector<float> ResidentHead::exact_products(Rows states, std::span<const Pair> pairs) {
  const Bytes row_size = width() * sizeof(float);
  const std::size_t most =
      std::min(kExactScoreBytes / sizeof(float), (kScratchBytes - 4 * kExactScoreBytes) / row_size);
  std::vector<float> products(pairs.size());
  for (std::size_t done = 0; done < pairs.size(); done += most) {
    const std::span<const Pair> some = pairs.subspan(done, std::min(most, pairs.size() - done));
    const int count = static_cast<int>(some.size());
    const Range scores = queue_.scratch().part(0, count * sizeof(float));
    const Range exact = queue_.scratch().part(kExactScoreBytes, count * row_size);
    std::byte* staged = queue_.upload(exact);
    threads_.run(count, [&](int pair, int /*thread*/) {
      // Reading checks the values, and some boards' staging memory is very slow to read back.
      thread_local std::vector<float> row;
      row.resize(width());
      spec_.exact.read(some[pair].token, 1, row.data());
      std::memcpy(staged + pair * row_size, row.data(), row_size);
    });
    Words rows(count);
    std::ranges::transform(some, rows.begin(), &Pair::row);
    queue_.dispatch(
        {Dispatch::rescore},
        {MirroredBuffer::on_device(states, MirroredBuffer::Use::read), tables_.send(std::move(rows)), exact, scores},
        std::array{width(), device_stride(width())}, {count});
    queue_.download(scores, [&](const std::byte* arrived) { std::memcpy(&products[done], arrived, scores.bytes); });
    queue_.wait_for_downloads();
  }
  return products;
}

}  // namespace quire::accel::board
