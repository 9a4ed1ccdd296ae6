#include "sampling/scanner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace quire::sampling {
namespace {

using Exactness = ScoreNeeds::Exactness;

// The second shows how clear the winner is.
constexpr int kWinnerAndRunnerUp = 2;

// Whether rounding could change which side of the split wins.
bool sides_are_close(const accel::Shortlists& lists) {
  const auto& [before, after] = lists.zones;
  if (before.best.empty() || after.best.empty()) return false;
  const float highest = after.best.front().logit;
  float weight = std::exp(after.rest - highest);
  for (const accel::ListedToken& listed : after.best) weight += std::exp(listed.logit - highest);
  const float lead = before.best.front().logit - highest;
  return lead > -lists.error_bound && lead < std::log(weight) + lists.error_bound;
}

// How many of a list's first tokens must be scored again.
int count_to_refine(const accel::Shortlists& lists, const accel::Shortlist& list, Exactness exactness) {
  if (exactness == Exactness::values) return static_cast<int>(list.best.size());
  return exactness == Exactness::winner && (list.contenders > 1 || sides_are_close(lists)) ? list.contenders : 0;
}

}  // namespace

Scanner::ListedRow::ListedRow(ScoreNeeds needs)
    : exactness(needs.exactness),
      named(std::move(needs.named)),
      request{.length = exactness == Exactness::values ? accel::kLongestShortlist : kWinnerAndRunnerUp,
              .masked = std::move(needs.masked),
              .split = needs.split,
              .adjustments = std::move(needs.adjustments),
              .steepness = needs.steepness} {
  // A named token is kept out of the lists and their rest, so that it counts once.
  for (const Token token : named) request.masked.push_back({token, token + 1});
}

void Scanner::scan(accel::Rows states, const NeedsOf& needs_of, const Show& show) {
  states_ = states;
  listed_.assign(states.count, std::nullopt);
  for (int row = 0; pass_.device_head() != nullptr && row < states.count; ++row) {
    if (std::optional<ScoreNeeds> needs = needs_of(row)) listed_[row].emplace(std::move(*needs));
  }

  // Each scan reads the whole head, so there are as few as can be, of even size.
  std::vector<Scan> scans(divide_up(states.count, models::LanguageModelPass::kMaxLogitRows));
  for (int index = 0, count = static_cast<int>(scans.size()); index < count; ++index)
    scans[index] = {index * states.count / count, (index + 1) * states.count / count};

  // A whole row of logits must be shown before the next scan takes its place. Shortlists can all wait for the last.
  const bool all_are_listed = std::ranges::all_of(listed_, &std::optional<ListedRow>::has_value);
  if (all_are_listed && !scans.empty()) scan_on_device(scans);
  for (const Scan& scan : scans) {
    if (pass_.device_head() == nullptr) {
      pass_.compute_logits(backend_, states_of(scan));
      backend_.will_read(pass_.logit_rows(scan.end - scan.first));
    } else if (!all_are_listed) {
      scan_on_device({&scan, 1});
    }
    show_scan(scan, show);
  }
}

void Scanner::scan_on_device(std::span<const Scan> scans) {
  for (const Scan& scan : scans) {
    std::vector<const accel::ShortlistRequest*> requests(scan.end - scan.first);
    for (int row = scan.first; row < scan.end; ++row) {
      if (const std::optional<ListedRow>& listed = listed_[row]) requests[row - scan.first] = &listed->request;
    }
    const accel::Rows logits = pass_.logit_rows(scan.end - scan.first);
    pass_.device_head()->scan(states_of(scan), requests, logits);
    for (int row = scan.first; row < scan.end; ++row) {
      if (listed_[row]) continue;
      backend_.will_read(states_of({row, row + 1}));
      backend_.will_read({logits.buffer, row - scan.first, 1});
    }
  }
  read_shortlists(scans.front().first, scans.back().end);
}

// Tokens that must be scored again take a second submission, for all rows together.
void Scanner::read_shortlists(int first, int end) {
  accel::DeviceHead& head = *pass_.device_head();
  std::vector<accel::DeviceHead::Pair> pairs;
  std::vector<float*> targets;
  for (int row = first; row < end; ++row) {
    std::optional<ListedRow>& listed = listed_[row];
    if (!listed) continue;
    const accel::Shortlists lists = head.shortlists(states_.first + row);
    listed->unlisted = {.split = std::min(listed->request.split.value_or(lm_head_.size()), lm_head_.size()),
                        .before = lists.zones[0].rest,
                        .after = lists.zones[1].rest};
    std::vector<accel::ListedToken>& tokens = listed->tokens;
    // So that `targets` stay where they are.
    tokens.reserve(lists.zones[0].best.size() + lists.zones[1].best.size() + listed->named.size());
    const auto add = [&](accel::ListedToken token, bool is_refined) {
      tokens.push_back(token);
      if (!is_refined) return;
      pairs.push_back({row, token.token});
      targets.push_back(&tokens.back().logit);
    };
    for (const accel::Shortlist& list : lists.zones) {
      const int refined = count_to_refine(lists, list, listed->exactness);
      // The policy will adjust the scores itself. One that the device has adjusted may stay only if it is alone.
      const auto kept =
          listed->request.adjustments.empty() ? std::ssize(list.best) : std::max(refined, list.contenders);
      for (int rank = 0; rank < kept; ++rank) add(list.best[rank], rank < refined);
    }
    for (const Token token : listed->named) add({token, 0}, /*is_refined=*/true);
  }
  const std::vector<float> products = head.exact_products(states_, pairs);
  for (std::size_t at = 0; at < products.size(); ++at) *targets[at] = lm_head_.capped(products[at]);
}

// A listed row is spread out where its whole row would have been.
void Scanner::show_scan(Scan scan, const Show& show) {
  constexpr int kMostRows = models::LanguageModelPass::kMaxLogitRows;
  std::array<float*, kMostRows> logits{};
  std::array<const float*, kMostRows> states{};
  for (int row = scan.first; row < scan.end; ++row) {
    const accel::Rows place{pass_.logit_rows(0).buffer, row - scan.first, 1};
    logits[place.first] = (listed_[row] ? backend_.overwrite(place) : backend_.read(place)).data;
    if (!listed_[row]) states[place.first] = backend_.read(states_of({row, row + 1})).data;
  }
  const auto scores_of = [&](int row) -> Scores {
    const std::optional<ListedRow>& listed = listed_[row];
    if (!listed) {
      const std::span<const float> state(states[row - scan.first], states_.buffer->columns());
      return {lm_head_.add_exact_terms(logits[row - scan.first], state), state, lm_head_};
    }
    const std::span<float> values(logits[row - scan.first], lm_head_.size());
    std::ranges::fill(values, -std::numeric_limits<float>::infinity());
    for (const auto& [token, logit] : listed->tokens) values[token] = logit;
    return {values, listed->unlisted, lm_head_};
  };
  show(scan.first, scan.end, std::cref(scores_of));
}

}  // namespace quire::sampling
