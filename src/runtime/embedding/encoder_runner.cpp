#include "accel/thread_pool.h"
#include "models/embedding/text_encoder_pass.h"
#include "runtime/cacheless_runner.h"
#include "runtime/embedding/pooled_model.h"
#include "runtime/embedding/pooling_policy.h"
#include "runtime/loader.h"

namespace quire::runtime {
namespace {

// Every policy that it serves must be a PoolingPolicy, whose work has the stages that the PackPlanner gives it.
class TextEncoderRunner final : public CachelessRunner {
 public:
  TextEncoderRunner(accel::Backend& backend, models::TextEncoder encoder, models::PackedLinears linears,
                    const PackPlanner& packs, models::WeightFiles files)
      : backend_(backend),
        encoder_(std::move(encoder)),
        linears_(std::move(linears)),
        packs_(packs),
        threads_(backend.threads().size()),
        files_(std::move(files)),
        pass_(backend, encoder_) {}

  void encode(const batch::EncoderSlice& slice) override {
    auto& policy = dynamic_cast<PoolingPolicy&>(*slice.policy);
    if (slice.first == 0) {
      for (const auto& file : files_) file->require_intact();
      pass_.start(policy.inputs(), threads_);
      stages_ = packs_.stages_for(policy.inputs());
      refined_ = PackPlanner::needs_refining(policy.inputs().front());
    }
    const auto linear = [this](models::LinearId id, accel::Rows input, accel::Rows output) {
      if (refined_) return backend_.refined_linear(linears_[id], input, output);
      linears_.apply(backend_, id, input, output);
    };
    const models::LinearCalls calls{.apply = linear, .packed = refined_ ? nullptr : &linears_};
    const int end = first_part_of(slice.first + slice.count);
    for (int part = first_part_of(slice.first); part < end; ++part) pass_.run_part(backend_, calls, part);
    backend_.finish();
    if (end < pass_.parts()) return;
    const accel::HostRows vectors = pass_.outputs(backend_);
    const std::size_t size = encoder_.outputs();
    for (int input = 0; input < std::ssize(policy.inputs()); ++input) policy.observe(input, {vectors[input], size});
  }

 private:
  int first_part_of(std::int64_t stage) const { return static_cast<int>(stage * pass_.parts() / stages_); }

  accel::Backend& backend_;
  const models::TextEncoder encoder_;
  const models::PackedLinears linears_;
  const PackPlanner packs_;
  const int threads_;
  const models::WeightFiles files_;
  models::TextEncoderPass pass_;
  // Of the pack that has begun.
  int stages_ = 1;
  bool refined_ = false;
};

}  // namespace

LoadedModel load_kind(Loading& loading, models::TextEncoderSpec spec) {
  models::TextEncoder& encoder = spec.encoder;
  loading.set_vocabulary(encoder.embed_tokens.rows);
  const ServedModel& served = loading.served;
  const InputFormat format(served.tokenizer, spec.modules, served.vocabulary, encoder.token_types);
  const PackPlanner packs(encoder.shape, loading.backend.precision(), loading.backend.threads().size());
  LoadedModel loaded;
  if (spec.is_cross_encoder()) {
    loaded.served = std::make_shared<RerankModel>(served, format, encoder.outputs(), packs);
  } else {
    loaded.served = std::make_shared<EmbeddingModel>(served, format, encoder.outputs(), packs);
  }

  // Calibration has the model's own context, so that a shorter one changes no vector.
  models::PackedLinears linears = models::calibrate_and_pack(loading.backend, encoder, std::move(spec.linears),
                                                             loading.calibration_passage(), loading.cache);
  encoder.context = served.context;
  loaded.runner = std::make_unique<TextEncoderRunner>(loading.backend, std::move(encoder), std::move(linears), packs,
                                                      loading.checkpoint.finish_loading());
  return loaded;
}

}  // namespace quire::runtime
