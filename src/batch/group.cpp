#include "batch/group.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace quire::batch {
namespace {

void want_outputs(Sequence& sequence, std::optional<int> outputs_from) {
  sequence.next_output = std::max(0, outputs_from.value_or(sequence.length() - 1));
  sequence.num_computed = std::min(sequence.num_computed, sequence.next_output);
}

void check_decision(const Group& group, const Decision& decision) {
  if (std::ssize(decision.next) > group.work.width) {
    fail(Fault::internal, "a policy chose {} sequences for a width of {}", decision.next.size(), group.work.width);
  }
  for (const auto& [parent, keep, append] : decision.next) {
    if (parent < 0 || parent >= group.live_count || keep < 0 || keep > group.sequences[parent].length() ||
        append.empty() || keep + std::ssize(append) > group.work.max_length) {
      fail(Fault::internal, "a policy cannot keep {} tokens of sequence {} and append {}, with a most of {}", keep,
           parent, append.size(), group.work.max_length);
    }
  }
}

// K/V follows from the tokens, so only the blocks from the first difference on are copied.
void fork_beam(const Group& group, Sequence& beam, const Sequence& parent, int keep, std::vector<BlockCopy>& copies) {
  const auto first = parent.tokens.begin();
  const auto differs =
      std::mismatch(first, first + keep, beam.tokens.begin(), beam.tokens.begin() + beam.num_computed).first;
  if (const int same = static_cast<int>(differs - first); same < keep) {
    for (int index = same / kBlockTokens; index < divide_up(keep, kBlockTokens); ++index) {
      copies.push_back({&group, parent.block_table[index], beam.block_table[index]});
    }
  }
  beam.tokens.assign(first, first + keep);
}

// Puts a sequence that starts like its parent in each continuation's place. A parent's first child takes it over, and
// the others take sequences that have no child, so no copy overwrites the source of another.
void arrange_beams(Group& group, const std::vector<Continuation>& next, std::vector<BlockCopy>& copies) {
  std::vector<Sequence>& sequences = group.sequences;
  std::vector<bool> taken(sequences.size());
  std::vector<std::optional<std::size_t>> sources(sequences.size());
  for (std::size_t place = 0; place < next.size(); ++place) {
    if (!taken[next[place].parent]) sources[place] = next[place].parent;
    taken[next[place].parent] = true;
  }
  std::vector<std::size_t> order;
  std::size_t childless = 0;
  for (const std::optional<std::size_t>& source : sources) {
    while (!source && taken[childless]) ++childless;
    if (const std::size_t place = order.size(); !source && place < next.size()) {
      fork_beam(group, sequences[childless], sequences[next[place].parent], next[place].keep, copies);
    }
    order.push_back(source ? *source : childless++);
  }
  std::vector<Sequence> arranged;
  arranged.reserve(order.size());
  for (const std::size_t index : order) arranged.push_back(std::move(sequences[index]));
  sequences = std::move(arranged);
}

}  // namespace

Group::Group(Work submitted, const ModelShape& shape, std::shared_ptr<RequestState> request)
    : work(std::move(submitted)), shape(shape), request(std::move(request)), sequences(work.width) {
  sequences[0].tokens = std::move(work.prompt);
  want_outputs(sequences[0], work.outputs_from);
}

bool Group::awaits_decision() const {
  return std::all_of(sequences.begin(), sequences.begin() + live_count,
                     [](const Sequence& sequence) { return sequence.num_uncomputed() == 0; });
}

void Group::follow(const Decision& decision, std::vector<BlockCopy>& copies) {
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
  generating = true;
}

}  // namespace quire::batch
