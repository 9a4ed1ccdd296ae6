#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/token.h"
#include "execution/block_store.h"

// What the layer above hands to the engine, and the two interfaces that it implements.
namespace quire::batch {

using execution::BlockId;
using execution::BlockTable;
using execution::StateSnapshot;

// One sequence of a group after a decision: the first `keep` tokens of sequence `parent`, then `append`.
// `append` is never empty.
struct Continuation {
  int parent = 0;
  int keep = 0;
  Tokens append;
};

// With its own token, a sequence then fills one pass over the head.
inline constexpr int kLongestDraft = 15;

// Guesses of the tokens that follow a decision. The engine may add some to the sequence for one step, if it expects to
// gain by that, and the policy is then shown the output of each.
struct Proposal {
  Tokens tokens;
  std::vector<float> chances;  // for each: that it is right, if those before it are
  int room = 0;                // the most guesses that the policy can use, its own or a draft model's
  int expected_tokens = 0;     // that it will yet generate
};

struct Decision {
  // Becomes the group's sequences, in this order: at most `width` of them. None means that the group is done.
  std::vector<Continuation> next;
  // The first position whose output is wanted. By default only each sequence's last one is.
  std::optional<int> outputs_from;
  // How many of the last step's guesses were right. Those count as tokens of the sequence, and the rest are dropped.
  int accepted = 0;
  Proposal draft;  // only for a group of width 1
};

struct Ending {
  enum class Cause { done, cancelled, failed } cause = Cause::done;
  std::optional<Error> error;  // with `failed`
  int cached_tokens = 0;       // prompt tokens that came from the prefix cache
};

// Chooses a group's tokens. Its calls never overlap, and none may block.
class Policy {
 public:
  virtual ~Policy() = default;
  // Called once the runner has run the encoder, if there is one, and computed every token of every sequence.
  virtual Decision decide() = 0;
  // Called exactly once, last, when the group's blocks are back in the pool.
  virtual void finish(const Ending& ending) = 0;
};

// What is admitted as one sequence group: a prompt, an encoder's input with its beams, or an encoder's input alone.
struct Work {
  int model = 0;
  Tokens prompt;                    // empty for a model that has no decoder
  std::optional<int> outputs_from;  // as in Decision
  int max_length = 0;               // most tokens that one sequence will hold
  int width = 1;                    // most sequences at once
  // Positions at which a later prompt is likely to leave this one, such as the end of a system message.
  std::vector<int> resume_hints;
  // For an encoder whose inputs differ in cost: this input's own count of stages, each as long as a step should be.
  std::optional<int> encoder_stages;
  // A later part of a long job. Its encoder waits for the ordinary groups that came before it.
  bool background = false;
  std::shared_ptr<Policy> policy;
  // What a refusal calls it. Empty: it is known by its count of tokens.
  std::string description;
};

// Consecutive tokens of one sequence: a chunk of a prefill, or the one token of a decode.
struct Chunk {
  Policy* policy;
  int sequence;  // index in its group
  int position;  // of the first token
  std::span<const Token> tokens;
  int outputs;  // how many of the last tokens' outputs the policy wants
  execution::SequenceBlocks blocks;
  int drafted = 0;  // how many of the last tokens are guesses
};

// Asks a model's draft model to fill in the last `count` of a sequence's tokens.
struct DraftJob {
  std::span<Token> tokens;  // from position 0
  int count;                // the runner lowers it to the number that it made
  BlockTable block_table;
  int tenant;
  float least_confidence;  // it stops once it gives all its guesses so far less than this chance
  int expected_tokens;     // as in Proposal
  bool caught_up = false;  // set by the runner if it first had to read much of the sequence
};

// Stages [first, first + count) of the encoder, for one group. The last stages fill the cross blocks, if it has any.
struct EncoderSlice {
  Policy* policy;
  int first;
  int count;
  BlockTable cross_block_table;
};

// One model on its backend. It overrides the calls that its ModelTraits ask for.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void encode(const EncoderSlice& /*slice*/) { fail(Fault::internal, "the model has no encoder"); }
  virtual void draft(DraftJob& /*job*/) { fail(Fault::internal, "the model has no draft model"); }
  // Computes the chunks and shows the wanted outputs to their policies. A group's chunks are adjacent.
  virtual void decode(std::span<const Chunk> /*chunks*/) { fail(Fault::internal, "the model has no decoder"); }
};

}  // namespace quire::batch
