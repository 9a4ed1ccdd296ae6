#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/json_file.h"
#include "cli/command.h"
#include "cli/options/trial_options.h"
#include "diagnostics/self_check.h"

namespace quire::cli {
namespace {

// What one path made of the recording.
struct Hearing {
  std::string source;
  diagnostics::TrialDecode decode;
  std::vector<float> features;
};

// As scripts/record_reference.py writes it. `path` is the folder or its reference.json.
Hearing read_recorded(std::filesystem::path path, const std::string& wav) {
  if (std::filesystem::is_directory(path)) path /= "reference.json";
  const nlohmann::json file = read_json_object(path);
  Hearing recorded;
  try {
    const std::string bytes = read_file(wav);
    if (file.at("wav_crc32").get<uLong>() != crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size())) {
      reject("{} was recorded from another file than {}", path.native(), wav);
    }
    recorded.source = file.at("source");
    recorded.decode = {file.at("language"), file.at("tokens").get<Tokens>(),
                       file.at("margins").get<std::vector<float>>(), file.at("text")};
  } catch (const nlohmann::json::exception& error) {
    reject("{} is not a reference from scripts/record_reference.py: {}", path.native(), error.what());
  }
  if (recorded.decode.tokens.empty() || recorded.decode.tokens.size() != recorded.decode.margins.size()) {
    reject("{} must have at least one token, and a margin for each", path.native());
  }
  const File features = File::open(path.replace_filename("encoder.f32"));
  recorded.features.resize(features.size() / sizeof(float));
  features.read_at(0, recorded.features.data(), recorded.features.size() * sizeof(float));
  return recorded;
}

class ValidateCommand final : public Command {
 public:
  Guide guide() const override {
    return {
        .name = "validate",
        .summary = "Check a backend's tokens against the fp32 reference",
        .description =
            "A Whisper model decodes one recording greedily with the chosen backend and precision, and again as the "
            "reference. The exit status is 1 if the tokens differ, or if a check of chained Q, K and V or of cached "
            "attention fails.",
        .examples = {{"Check that int8 on the CPU hears a recording as fp32 does", "quire validate --wav question.wav"},
                     {"Check a Vulkan device", "quire validate --backend board --wav question.wav"}}};
  }

  void declare(Options& options) override {
    options_.declare(options);
    options.value("reference", "FOLDER",
                  "Compare with what PyTorch made of the recording, as scripts/record_reference.py saved it here. "
                  "Default: quire's own fp32 on the CPU.",
                  text_into(recorded_));
    options.value("tolerance", "X",
                  "The largest error that is allowed in an encoder feature. A larger one is reported, and does not "
                  "fail the run. Default: 0.01.",
                  number_into(tolerance_, 0, 1e6));
  }

  int run() override {
    const audio::Samples samples = options_.prepare("validate");
    options_.service.models = {diagnostics::Trial::first_whisper_model(options_.service)};
    std::optional<Hearing> reference;
    if (recorded_) reference = read_recorded(*recorded_, options_.wav);

    const diagnostics::Trial trial(options_.service);
    if (!reference) reference = hear_in_fp32(samples);
    Tokens& expected = reference->decode.tokens;
    expected.resize(std::min<std::size_t>(expected.size(), options_.max_new_tokens.value_or(expected.size())));
    reference->decode.margins.resize(expected.size());
    // A reference that stopped short of the end token can vouch for nothing after that.
    if (expected.back() != trial.model().format.special.end)
      options_.max_new_tokens = static_cast<int>(expected.size());
    if (recorded_ && options_.language.empty()) options_.language = reference->decode.language;
    const Hearing selected = hear(trial, samples);

    report_ = options_.describe(trial);
    report_["reference"] = reference->source;
    summary_ = fmt::format("{}beside {}\n", headline_of(report_), reference->source);
    const bool tokens_equal = compare_tokens(selected.decode, reference->decode, trial.model().format.special.end);
    compare_features(selected.features, reference->features);
    const bool chain_equal = check_chain(trial, selected.features);
    const bool attention_close = check_attention(trial.backend());
    const bool passed = tokens_equal && chain_equal && attention_close;
    report_["passed"] = passed;
    options_.publish(report_, summary_ + (passed ? "PASSED\n" : "FAILED\n"));
    return passed ? 0 : 1;
  }

 private:
  Hearing hear(const diagnostics::Trial& trial, const audio::Samples& samples) const {
    diagnostics::TrialResult result =
        trial.run(samples, {.language = options_.language_for(trial), .most_tokens = options_.max_new_tokens});
    return {.decode = std::move(result.decodes.front()), .features = std::move(result.encoder_output)};
  }

  Hearing hear_in_fp32(const audio::Samples& samples) const {
    const runtime::ModelChoice& model = options_.service.models.front();
    const diagnostics::Trial trial(
        {.models = {{model.name, model.source}},
         .backend = {.precision = execution::Precision::fp32, .threads = options_.service.backend.threads}});
    Hearing hearing = hear(trial, samples);
    hearing.source = "fp32 on the CPU";
    return hearing;
  }

  void add_line(std::string_view label, const std::string& words) {
    summary_ += fmt::format("  {:<18}{}\n", label, words);
  }

  bool compare_tokens(const diagnostics::TrialDecode& actual, const diagnostics::TrialDecode& expected, Token end) {
    const bool equal = actual.tokens == expected.tokens && actual.language == expected.language;
    const bool ended = expected.tokens.back() == end;
    TrialReport& report = report_["tokens"];
    report["equal"] = equal;
    report["end_token_checked"] = ended;
    for (const auto& [key, decode] : {std::pair("selected", &actual), std::pair("reference", &expected)}) {
      report[key] = {{"language", decode->language},
                     {"text", decode->text},
                     {"tokens", decode->tokens},
                     {"margins", decode->margins}};
    }
    report["first_difference"] = nullptr;
    const std::size_t at = std::ranges::mismatch(actual.tokens, expected.tokens).in2 - expected.tokens.begin();
    if (equal) {
      add_line("Tokens", fmt::format("all {} equal, {}; the closest margin is {:.3g}", actual.tokens.size(),
                                     ended ? "the end token included" : "but stopped before the end token",
                                     std::ranges::min(expected.margins)));
    } else if (actual.language != expected.language) {
      add_line("Tokens", fmt::format("DIFFER: the language is {}, and the reference's is {}", actual.language,
                                     expected.language));
    } else {
      const float margin = expected.margins[std::min(at, expected.margins.size() - 1)];
      report["first_difference"] = {{"index", at}, {"margin", margin}};
      add_line("Tokens", fmt::format("DIFFER from index {}, where the reference's margin is {:.3g}", at, margin));
    }
    add_line("Text", actual.text.substr(actual.text.starts_with(' ') ? 1 : 0));
    if (!equal) add_line("Reference's text", expected.text.substr(expected.text.starts_with(' ') ? 1 : 0));
    return equal;
  }

  void compare_features(const std::vector<float>& actual, const std::vector<float>& expected) {
    if (actual.size() != expected.size()) {
      reject("the reference has {} encoder features and this model has {}: it is of another model, or cut short",
             expected.size(), actual.size());
    }
    double largest = 0;
    double squares = 0;
    for (std::size_t at = 0; at < actual.size(); ++at) {
      const double error = std::abs(static_cast<double>(actual[at]) - expected[at]);
      largest = std::isnan(error) ? INFINITY : std::max(largest, error);
      squares += error * error;
    }
    const double rms = std::sqrt(squares / static_cast<double>(actual.size()));
    const bool within = largest <= tolerance_;
    report_["encoder_features"] = {
        {"largest_error", largest}, {"rms_error", rms}, {"tolerance", tolerance_}, {"within_tolerance", within}};
    add_line("Encoder features", fmt::format("largest error {:.3g} (RMS {:.3g}), {} the tolerance of {}", largest, rms,
                                             within ? "within" : "OUTSIDE", tolerance_));
  }

  bool check_chain(const diagnostics::Trial& trial, const std::vector<float>& inputs) {
    const auto source = runtime::open_model_source(trial.model().path);
    const std::vector<bool> layers = diagnostics::check_chained_qkv(trial.backend(), *source, inputs);
    const auto equal = std::ranges::count(layers, true);
    report_["chained_qkv"] = {{"layers_equal", layers}, {"passed", equal == std::ssize(layers)}};
    add_line("Chained Q/K/V", fmt::format("the same bits as apart in {} of {} layers", equal, layers.size()));
    return equal == std::ssize(layers);
  }

  bool check_attention(accel::Backend& backend) {
    TrialReport& report = report_["cached_attention"];
    double largest = 0;
    for (const diagnostics::AttentionCheck& check : diagnostics::check_cached_attention(backend)) {
      largest = std::max(largest, check.largest_error);
      report["cases"].push_back({{"keys", check.keys},
                                 {"query_heads", check.query_heads},
                                 {"kv_heads", check.kv_heads},
                                 {"largest_error", check.largest_error}});
    }
    const bool within = largest <= diagnostics::kAttentionTolerance;
    report["largest_error"] = largest;
    report["tolerance"] = diagnostics::kAttentionTolerance;
    report["passed"] = within;
    add_line("Cached attention", fmt::format("largest error {:.3g} from double precision, {} the tolerance of {}",
                                             largest, within ? "within" : "OUTSIDE", diagnostics::kAttentionTolerance));
    return within;
  }

  TrialOptions options_;
  std::optional<std::filesystem::path> recorded_;
  double tolerance_ = 0.01;
  TrialReport report_;
  std::string summary_;
};

}  // namespace

std::unique_ptr<Command> make_validate_command() { return std::make_unique<ValidateCommand>(); }

}  // namespace quire::cli
