#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/embedding/text_encoder.h"

namespace quire::models {

// An encoder's forward pass over one pack, and its scratch. A pack is several inputs whose tokens become consecutive
// rows, with no padding. The pass is a list of parts, between which it may pause. The encoder must outlive it.
class TextEncoderPass {
 public:
  // A pack holds no more than these, unless it is one longer input.
  static constexpr int kPackTokens = 768;
  static constexpr int kPackInputs = 96;

  // How many parts a pack of that many tokens has. All but the first and the last are one tile of half a layer.
  static int parts_for(const TransformerShape& shape, int tokens, int threads);

  TextEncoderPass(accel::Allocator& allocator, const TextEncoder& encoder);

  // The inputs must last until the last part has run. With `every_row`, rows that pooling will not read are computed
  // to the end too, as calibration needs.
  void start(std::span<const EncoderInput> inputs, int threads, bool every_row = false);
  int parts() const { return parts_; }
  // With `linears.packed`, a layer may be computed from that, and not by `linears.apply`.
  void run_part(accel::Backend& backend, const LinearCalls& linears, int part);
  // After the last part: [input][TextEncoder::outputs()].
  accel::HostRows outputs(accel::Backend& backend) const;

 private:
  void embed(accel::Backend& backend);
  void embed_rows(const accel::VectorMath& math, int first, int count, accel::HostRows hidden) const;
  accel::Rows select_tile(int tile);
  accel::Rows select_first_pooled_rows(accel::Backend& backend);
  void finish_layer(accel::Backend& backend, const LinearCalls& linears, const TextEncoder::Layer& layer,
                    accel::Rows hidden);
  void finish_in_bands(accel::Backend& backend, const PackedLinears& linears, const TextEncoder::Layer& layer,
                       accel::Rows hidden);
  void pool(accel::Backend& backend);
  void run_head(accel::Backend& backend, const ApplyLinear& linear);

  accel::Rows tile_of(const std::unique_ptr<accel::Buffer>& buffer, int tile) const;
  int rows() const { return starts_.back(); }
  int input_count() const { return static_cast<int>(inputs_.size()); }

  // What is added up to make a row's first state.
  struct RowIds {
    Token token;
    int position;
    int type;
  };

  const TextEncoder& encoder_;
  std::unique_ptr<accel::Buffer> hidden_;    // [a pack's rows][width]: the residual stream
  std::unique_ptr<accel::Buffer> qkv_;       // [a pack's rows][3 x width]
  std::unique_ptr<accel::Buffer> attended_;  // [a tile's rows][width]
  std::unique_ptr<accel::Buffer> ffn_;       // [a tile's rows][ffn_width]
  // Each is [input][its own width]: the pooled vectors, and then the outputs of each layer of the head.
  std::vector<std::unique_ptr<accel::Buffer>> vectors_;

  std::span<const EncoderInput> inputs_;
  std::vector<int> starts_;  // [input]: its first row; and then the count of rows
  std::vector<RowIds> ids_;  // [row]
  int tiles_ = 0;
  int parts_ = 0;
  // CLS pooling reads one row of each input, so the last layer finishes only those, at the front of `hidden_`.
  bool finishes_one_row_each_ = false;
  std::vector<accel::PackedText> selected_;  // the queries of the rows that finish_layer() gets
};

// Weights that are rounded to integers are first fitted to the activations of `passage`, which is some ordinary text.
PackedLinears calibrate_and_pack(accel::Backend& backend, const TextEncoder& encoder, LinearSpecs linears,
                                 Tokens passage, PackedCache& cache);

}  // namespace quire::models
