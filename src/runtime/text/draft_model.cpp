#include "runtime/text/draft_model.h"

#include <algorithm>
#include <cmath>

#include "accel/vector_math.h"

namespace quire::runtime {
namespace {

// Reading this many tokens takes a draft model about as long as one or two steps take the large one.
constexpr int kMostCatchUpTokens = 64;
// A step leaves up to two tokens unread, and a few more cost no more.
constexpr int kUsualBacklog = 4;

std::uint32_t next_mark(std::uint32_t mark, Token token) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return ((std::uint64_t{mark} << 32 | static_cast<std::uint32_t>(token)) + 1) * kGoldenRatio >> 32 | 1;
}

}  // namespace

DraftModel::DraftModel(DecoderRunner& target, DecoderRunner& draft, double size_ratio)
    : target_(target),
      draft_(draft),
      size_ratio_(size_ratio),
      stores_{target.cache().full.get(), draft.cache().full.get()} {
  if (draft.cache().window) stores_.push_back(draft.cache().window.get());
}

Bytes DraftModel::block_bytes() const {
  Bytes bytes = 0;
  for (const accel::KvStore* store : stores_) bytes += store->layout().block_bytes();
  return bytes;
}

void DraftModel::allocate(execution::BlockId block) {
  for (accel::KvStore* store : stores_) store->allocate(block);
  if (block >= std::ssize(marks_)) marks_.resize(block + 1);
  marks_[block] = {};
}

void DraftModel::release(execution::BlockId block) {
  for (accel::KvStore* store : stores_) store->release(block);
}

void DraftModel::copy(execution::BlockId from, execution::BlockId to) {
  for (accel::KvStore* store : stores_) store->copy(from, to);
  marks_[to] = marks_[from];
}

std::uint32_t& DraftModel::mark_at(const batch::DraftJob& job, int position) {
  return marks_[job.block_table[position / execution::kBlockTokens]][position % execution::kBlockTokens];
}

accel::Rows DraftModel::compute(const batch::DraftJob& job, int first, int end, int outputs) {
  // The large model's vocabulary may be the longer, by tokens that text never has.
  Tokens tokens(job.tokens.begin() + first, job.tokens.begin() + end);
  std::ranges::replace_if(
      tokens, [&](Token token) { return token >= draft_.model().lm_head.size(); }, 0);
  const models::SequenceInput input{.tokens = tokens,
                                    .position = first,
                                    .outputs = outputs,
                                    .blocks = {.table = job.block_table, .window_table = job.block_table}};
  for (int position = first; position < end; ++position) mark_at(job, position) = 0;
  const accel::Rows states = draft_.forward({&input, 1});
  for (int position = first; position < end; ++position) mark_at(job, position) = wanted_marks_[position];
  return states;
}

void DraftModel::draft(batch::DraftJob& job) {
  const int known = static_cast<int>(job.tokens.size()) - job.count;
  const int wanted = std::min(job.count, draft_.model().decoder.context - known);
  job.count = 0;
  if (wanted <= 0) return;

  wanted_marks_.clear();
  std::uint32_t mark = job.tenant;
  for (const Token token : job.tokens.first(known)) {
    mark = next_mark(mark, token);
    wanted_marks_.push_back(mark);
  }
  int computed = 0;
  while (computed < known - 1 && mark_at(job, computed) == wanted_marks_[computed]) ++computed;

  // Guesses save about a third of each step, and a token of backlog costs about a third of a draft model's step.
  const int backlog = known - computed;
  if (backlog > kUsualBacklog && backlog > job.expected_tokens * size_ratio_) return;
  job.caught_up = backlog > kUsualBacklog;
  if (backlog > kMostCatchUpTokens) {
    compute(job, computed, computed + kMostCatchUpTokens, /*outputs=*/0);
    return;
  }

  const int vocabulary = std::min(target_.model().lm_head.size(), draft_.model().lm_head.size());
  const sampling::ScoreNeeds needs{.exactness = sampling::ScoreNeeds::Exactness::none, .split = vocabulary};
  float confidence = 1;
  do {
    const int end = known + job.count;
    Token guess = 0;
    draft_.score(compute(job, computed, end, /*outputs=*/1), needs, [&](const sampling::Scores& scores) {
      const std::span<const float> logits = scores.values().first(vocabulary);
      const float best = scores.math().maximum(logits);
      guess = static_cast<Token>(std::ranges::find(logits, best) - logits.begin());
      confidence *= std::exp(best - scores.log_sum(0, vocabulary));
    });
    computed = end;
    if (guess == vocabulary) return;
    job.tokens[end] = guess;
    wanted_marks_.push_back(next_mark(wanted_marks_.back(), guess));
    ++job.count;
  } while (job.count < wanted && confidence >= job.least_confidence);
}

}  // namespace quire::runtime
