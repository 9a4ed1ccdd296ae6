#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "batch/group.h"

namespace quire::batch {

// One call of a runner: a slice of an encoder, or chunks.
struct Step {
  int model = 0;
  std::optional<EncoderSlice> slice;
  std::vector<Chunk> chunks;
  std::vector<Group*> groups;  // in the order of their chunks
};

// Chooses, among the groups that hold their blocks, which model runs next and how much it does.
class StepPlanner {
 public:
  explicit StepPlanner(std::size_t models) : models_(models) {}

  // False when no group can run.
  bool plan(const Groups& running, Step& step);
  // Learns from the step that was planned last.
  void record(const Step& step, double seconds);

 private:
  struct Model {
    // What it could do now, in order of admission.
    std::vector<Group*> decoders;
    std::vector<Group*> encoders;
    bool generating = false;

    double seconds_used = 0;
    double seconds_waited = 0;  // with work to do, since its last step
    double encoder_lead = 0;    // seconds that its encoder has had more than its decoder, while both had work
    int encoders_in_a_row = 0;
    std::optional<double> stage_seconds;
    std::optional<double> token_seconds;  // in steps with a prompt
    std::optional<double> row_seconds;    // in steps with none

    bool has_work() const { return !decoders.empty() || !encoders.empty(); }
    bool has_stream() const { return generating && !decoders.front()->is_window(); }
    Group* next_encoder() const;
    bool encoder_goes_first(const Group& encoder) const;
  };

  // A sequence with more than one token to compute.
  struct Prompt {
    Sequence* sequence;
    const RequestState* request;
  };

  // A sequence with one token to compute.
  struct Row {
    Sequence* sequence;
    const Group* group;
    int rows_ahead = 0;  // of the same request
  };

  void survey(const Groups& running);
  Model* whose_turn();
  double target_seconds() const;
  void plan_slice(Model& model, Group& group, Step& step) const;
  void plan_chunks(Model& model, Step& step);
  int plan_rows(const Model& model, int room);
  int row_allowance(const Model& model) const;
  int prompt_allowance(const Model& model, int rows) const;
  void share_among_prompts(int allowance, int max_step_tokens);

  std::vector<Model> models_;
  // Whether a text sequence runs beside another request, so that a long step would keep somebody waiting for tokens.
  bool text_has_company_ = false;
  // Of the step being planned.
  std::vector<Prompt> prompts_;
  std::vector<Row> rows_;
  std::unordered_map<const RequestState*, int> backlogs_;  // the tokens that each request's prompts have to compute
  std::unordered_map<const RequestState*, int> rows_of_request_;  // of the requests that have any
  std::uint64_t steps_ = 0;
};

}  // namespace quire::batch
