#include "batch/draft_planner.h"

#include <algorithm>
#include <cmath>

namespace quire::batch {
namespace {

// Of the mean logarithm of speed. A smaller expected gain is within the error of the estimates.
constexpr double kLeastGain = 0.03;
// Until it is measured, a draft model's token is taken to cost this share of a step.
constexpr double kAssumedDraftShare = 0.1;
constexpr double kDraftCostMemory = 0.8;
constexpr int kRarestPlainStep = 64;

bool is_all_decodes(const Step& step) {
  const auto is_decode = [](const Chunk& chunk) {
    return std::ssize(chunk.tokens) == 1 + chunk.drafted && chunk.outputs == 1 + chunk.drafted;
  };
  return !step.slice && step.chunks.size() == step.groups.size() && std::ranges::all_of(step.chunks, is_decode);
}

// One more guess for one sequence.
struct Guess {
  std::size_t group;
  double gain;  // in the logarithm of the tokens that the sequence expects from the step
};

int room_for_guesses(const Group& group) {
  return std::min({kLongestDraft, group.draft.room, group.work.max_length - group.sequences[0].length()});
}

// Each guess gains less than the one before it.
void add_guesses(const Group& group, std::size_t index, bool by_model, std::vector<Guess>& guesses) {
  const Proposal& draft = group.draft;
  const int room = room_for_guesses(group);
  const int count = by_model ? room : std::min(room, static_cast<int>(draft.tokens.size()));
  double all_right = 1;
  double expected = 1;
  for (int at = 0; at < count; ++at) {
    all_right *= by_model ? group.draft_model_hits.chance() : draft.chances[at];
    guesses.push_back({.group = index, .gain = std::log1p(all_right / expected)});
    expected += all_right;
  }
}

}  // namespace

std::vector<DraftPlanner::Share> DraftPlanner::plan(const Step& step) const {
  const int sequences = static_cast<int>(step.groups.size());
  if (!is_all_decodes(step) || sequences >= StepCosts::kMostRows) return {};
  if (steps_since_plain_ >= most_steps_since_plain_) return {};
  std::vector<Share> shares(sequences);
  std::vector<Guess> guesses;
  for (std::size_t index = 0; index < shares.size(); ++index) {
    const Group& group = *step.groups[index];
    const float own_chance = group.draft.chances.empty() ? 0 : group.draft.chances.front();
    shares[index].by_model = group.traits.has_draft_model && group.draft_model_hits.chance() > own_chance;
    add_guesses(group, index, shares[index].by_model, guesses);
  }
  std::ranges::stable_sort(guesses, std::greater(), &Guess::gain);
  const int most_rows = std::min(StepCosts::kMostRows - 1, step.groups.front()->traits.max_step_tokens);
  guesses.resize(std::min<std::size_t>(guesses.size(), std::max(0, most_rows - sequences)));

  // Times are in plain steps.
  const double plain_seconds = costs_.seconds_for(sequences);
  const double draft_time =
      draft_token_seconds_ && plain_seconds > 0 ? *draft_token_seconds_ / plain_seconds : kAssumedDraftShare;
  double gain = 0;
  double growth = 0;
  double drafting = 0;
  double best_gain = kLeastGain;
  int best_count = 0;
  double best_time = 1;
  for (int count = 1; count <= std::ssize(guesses); ++count) {
    const Guess& guess = guesses[count - 1];
    gain += guess.gain / sequences;
    growth += costs_.growth_after(sequences + count - 1);
    if (shares[guess.group].by_model) drafting += draft_time;
    const double time = std::exp(growth) + drafting;
    const double net_gain = gain - std::log(time);
    if (net_gain <= best_gain) continue;
    best_gain = net_gain;
    best_count = count;
    best_time = time;
  }
  for (const Guess& guess : std::span(guesses).first(best_count)) ++shares[guess.group].count;

  // A draft model knows more than its mean chance. It may go on for as long as the next guess is likely to pay.
  const int rows = sequences + best_count;
  const double next_cost = costs_.growth_after(rows) + draft_time / best_time;
  for (int index = 0; index < sequences; ++index) {
    Share& share = shares[index];
    if (!share.by_model || share.count == 0) continue;
    const Group& group = *step.groups[index];
    const double chance = group.draft_model_hits.chance();
    double expected = 1;
    for (int guess = 0; guess < share.count; ++guess) expected = 1 + chance * expected;
    share.least_confidence = static_cast<float>(next_cost * sequences * expected / chance);
    share.count = std::min(room_for_guesses(group), share.count + (most_rows - rows) / sequences);
  }
  return shares;
}

void DraftPlanner::record(const Step& step, double seconds) {
  if (!is_all_decodes(step)) return costs_.interrupt();
  int rows = 0;
  for (const Chunk& chunk : step.chunks) rows += 1 + chunk.drafted;
  costs_.record(static_cast<int>(step.chunks.size()), rows, seconds - step.draft_seconds);
  if (steps_since_plain_ >= most_steps_since_plain_) {
    most_steps_since_plain_ = std::min(2 * most_steps_since_plain_, kRarestPlainStep);
  }
  steps_since_plain_ = rows == std::ssize(step.chunks) ? 0 : steps_since_plain_ + 1;

  int made = 0;
  for (const Step::Drafting& drafting : step.draftings) {
    if (drafting.job.caught_up) return;
    made += drafting.job.count;
  }
  if (made > 0) {
    const double measured = step.draft_seconds / made;
    draft_token_seconds_ = std::lerp(measured, draft_token_seconds_.value_or(measured), kDraftCostMemory);
  } else if (draft_token_seconds_) {
    // A cost that one slow step made too high would never be measured again.
    constexpr double kDraftCostForgetting = 0.995;
    *draft_token_seconds_ *= kDraftCostForgetting;
  }
}

}  // namespace quire::batch
