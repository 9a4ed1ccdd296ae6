#include "runtime/loader.h"

#include <gtest/gtest.h>

#include <fstream>

#include "base/pages.h"
#include "runtime/memory/model_needs.h"
#include "support/files.h"

namespace quire::runtime {
namespace {

// Address space.
std::int64_t mapped_bytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<std::int64_t>(page_bytes());
}

TEST(Loader, FreesAModelWhileItsBackendAndOtherModelsLiveOn) {
  const ServiceOptions options{.backend = {.threads = 1}};
  const std::unique_ptr<accel::Backend> backend = accel::make_backend(options.backend);
  const auto load = [&](const std::string& name) {
    const ModelChoice choice{.name = name, .source = testing::fixture("models") / name};
    ModelNeeds needs = needs_of(read_model_outline(choice.source), choice, options);
    needs.weights = 256 * kMiB;  // so that the weights' mapping stands out from all others
    return load_model(*backend, choice, options, needs, 0);
  };
  const LoadedModel staying = load("gpt2");
  for (const auto& [name, kind] : {std::pair("qwen3", ModelKind::text), std::pair("whisper-80", ModelKind::asr)}) {
    std::int64_t while_loaded = 0;
    {
      const LoadedModel model = load(name);
      EXPECT_EQ(model.served->kind, kind);
      while_loaded = mapped_bytes();
    }
    EXPECT_GT(while_loaded - mapped_bytes(), static_cast<std::int64_t>(250 * kMiB)) << name;
  }
}

}  // namespace
}  // namespace quire::runtime
