#include "batch/group.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace quire::batch {
namespace {

// A position whose output is wanted is computed again, even if its K/V is there.
void want_outputs(Sequence& sequence, std::optional<int> outputs_from) {
  sequence.next_output = std::max(0, outputs_from.value_or(sequence.length() - 1));
  sequence.num_computed = std::min(sequence.num_computed, sequence.next_output);
}

void check_decision(const Group& group, const Decision& decision) {
  if (std::ssize(decision.next) > group.work.width) {
    fail(Fault::internal, "a policy chose {} sequences for a width of {}", decision.next.size(), group.work.width);
  }
  if (decision.draft.chances.size() != decision.draft.tokens.size())
    fail(Fault::internal, "a draft needs a chance for each token");
  for (const auto& [parent, keep, append] : decision.next) {
    if (parent < 0 || parent >= group.live_count || keep < 0 || keep > group.sequences[parent].length() ||
        append.empty() || keep + std::ssize(append) > group.work.max_length) {
      fail(Fault::internal, "a policy cannot keep {} tokens of sequence {} and append {}, with a most of {}", keep,
           parent, append.size(), group.work.max_length);
    }
  }
}

// Makes `beam` start with the first `keep` tokens of `parent`. The two share an encoder's output, so equal tokens have
// equal K/V, and only the blocks from their first difference on are copied.
void fork_beam(const Group& group, Sequence& beam, const Sequence& parent, int keep, std::vector<BlockCopy>& copies) {
  const std::span<const Token> kept = std::span(parent.tokens).first(keep);
  const std::span<const Token> computed = std::span(beam.tokens).first(beam.num_computed);
  const auto same = static_cast<int>(std::ranges::mismatch(kept, computed).in1 - kept.begin());
  if (same < keep) {
    for (int index = same / kBlockTokens; index < divide_up(keep, kBlockTokens); ++index) {
      copies.push_back({.owner = &group, .from = parent.block_table[index], .to = beam.block_table[index]});
    }
  }
  beam.tokens.assign(kept.begin(), kept.end());
}

// Reorders the sequences so that place i starts like the parent of next[i]. A parent's first child takes it over. The
// other children are forked into sequences that have no child, so no copy overwrites the source of another.
void arrange_beams(Group& group, const std::vector<Continuation>& next, std::vector<BlockCopy>& copies) {
  std::vector<Sequence>& sequences = group.sequences;
  const std::size_t width = sequences.size();
  std::vector<bool> is_taken(width);
  std::vector<std::optional<std::size_t>> source_of_place(width);
  for (std::size_t place = 0; place < next.size(); ++place) {
    const int parent = next[place].parent;
    if (!is_taken[parent]) source_of_place[place] = parent;
    is_taken[parent] = true;
  }

  std::vector<std::size_t> order;
  for (std::size_t place = 0; place < width; ++place) {
    const std::optional<std::size_t> inherited = source_of_place[place];
    const std::size_t source = inherited ? *inherited : std::ranges::find(is_taken, false) - is_taken.begin();
    is_taken[source] = true;
    order.push_back(source);
    if (inherited || place >= next.size()) continue;
    fork_beam(group, sequences[source], sequences[next[place].parent], next[place].keep, copies);
  }

  std::vector<Sequence> arranged;
  arranged.reserve(width);
  for (const std::size_t source : order) arranged.push_back(std::move(sequences[source]));
  sequences = std::move(arranged);
}

}  // namespace

int Sequence::num_computable() const {
  if (window_table.empty()) return num_uncomputed();
  return std::min(length(), static_cast<int>(window_table.size()) * kBlockTokens) - num_computed;
}

Group::Group(Work submitted, const ModelTraits& traits, std::shared_ptr<RequestState> request)
    : work(std::move(submitted)),
      traits(traits),
      request(std::move(request)),
      sequences(work.width),
      prompt_length(static_cast<int>(work.prompt.size())) {
  this->traits.encoder_stages = work.encoder_stages.value_or(traits.encoder_stages);
  sequences[0].tokens = std::move(work.prompt);
  sequences[0].is_long = traits.is_long(prompt_length);
  want_outputs(sequences[0], work.outputs_from);
}

bool Group::has_blocks() const {
  const Sequence& sequence = sequences[0];
  return std::ssize(sequence.block_table) * kBlockTokens >= sequence.length() &&
         std::ssize(sequence.window_table) >= wanted_window_blocks() && !lacks_state();
}

int Group::wanted_window_blocks() const {
  const Sequence& sequence = sequences[0];
  return std::min(divide_up(sequence.length(), kBlockTokens),
                  sequence.first_window_block + traits.cache.most_window_blocks());
}

execution::SequenceBlocks Group::blocks_of(const Sequence& sequence) const {
  return {.table = sequence.block_table,
          .cross_table = cross_block_table,
          .window_table = sequence.window_table,
          .state = sequence.state,
          .snapshots = sequence.snapshots,
          .is_long = sequence.is_long};
}

bool Group::awaits_decision() const {
  if (needs_encoding()) return false;
  return std::all_of(sequences.begin(), sequences.begin() + live_count,
                     [](const Sequence& sequence) { return sequence.num_uncomputed() == 0; });
}

void Group::apply_decision(const Decision& decision, std::vector<BlockCopy>& copies) {
  check_decision(*this, decision);
  if (work.width > 1) arrange_beams(*this, decision.next, copies);
  live_count = static_cast<int>(decision.next.size());
  for (int index = 0; index < live_count; ++index) {
    const Continuation& continuation = decision.next[index];
    Sequence& sequence = sequences[index];
    sequence.tokens.resize(continuation.keep);
    sequence.tokens.insert(sequence.tokens.end(), continuation.append.begin(), continuation.append.end());
    sequence.num_computed = continuation.keep;
    want_outputs(sequence, decision.outputs_from);
  }
  draft = decision.draft;
  generating = true;
}

}  // namespace quire::batch
