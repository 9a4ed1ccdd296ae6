#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/log.h"
#include "cli/command.h"
#include "cli/loading/default_voice.h"
#include "cli/loading/folder_names.h"
#include "cli/loading/load_service.h"
#include "cli/options/service_options.h"
#include "cli/options/serving_options.h"
#include "cli/options/tts_options.h"
#include "hub/settings.h"
#include "runtime/service.h"
#include "server/http/local_paths.h"
#include "server/server.h"

namespace quire::cli {
namespace {

// Other lists are parted by commas, so whoever typed one may have meant two keys.
void warn_of_commas(std::string_view option, const std::vector<std::string>& keys) {
  const auto has_comma = [](const std::string& key) { return key.find(',') != std::string::npos; };
  if (std::ranges::none_of(keys, has_comma)) return;
  spdlog::warn("a value of {} holds a comma, and is taken as one key; for several, put each on a line of its own",
               option);
}

// A synthesiser's complaint may name its files.
void hide_voice_folders(const audio::SynthesiserOptions& options) {
  server::hide_folder(options.voice_file ? options.voice_file->parent_path() : options.installed_voices, "voices");
  server::hide_folder(options.dictionary, "dictionary");
}

// A model that fails to load while the server runs may name its files.
void hide_model_folders(const runtime::ServiceOptions& service) {
  server::hide_folder(hub::Settings::from_environment().cache, "the model cache");
  for (const runtime::ModelChoice& model : service.models) {
    std::error_code ignored;
    if (std::filesystem::exists(model.source, ignored)) server::hide_folder(model.source, model.name);
  }
}

Setter origin_into(std::vector<std::string>& origins) {
  return [&origins](const std::string& text) {
    std::string origin = text.ends_with('/') ? text.substr(0, text.size() - 1) : text;
    const std::size_t scheme = origin.find("://");
    if (origin != "*" && (scheme == std::string::npos || origin.find('/', scheme + 3) != std::string::npos)) {
      reject("'{}' is not an origin, such as https://app.example.com:8443, or *", text);
    }
    // A browser leaves out its scheme's own port.
    if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80")) origin.erase(origin.rfind(':'));
    origins.push_back(origin);
  };
}

// A name is allowed on every port.
Setter host_into(std::vector<std::string>& hosts) {
  return [&hosts](const std::string& text) {
    if (text.find('/') != std::string::npos) reject("'{}' is not a host name, such as proxy.lan", text);
    hosts.push_back(text.substr(0, text.find(':')));
  };
}

class ServeCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "serve",
            .summary = "Serve the OpenAI and Anthropic APIs, and a web page",
            .description =
                "One process serves chat, transcription, speech, embeddings and reranking, inside one memory budget. "
                "It downloads the models that it lacks. Open its address in a browser, or give a client that address "
                "with /v1 as its base URL.",
            .examples = {
                {"Serve the default models at http://127.0.0.1:8080", "quire serve"},
                {"Serve two models of your choice in 2 GiB",
                 "quire serve -m chat=HuggingFaceTB/SmolLM2-1.7B-Instruct -m openai/whisper-small --precision int4 "
                 "--memory-limit 2GiB"},
                {"Serve whichever downloaded model a request names", "quire serve --on-demand --idle-unload 600"}}};
  }

  void declare(Options& options) override {
    add_model_option(
        options, service_.models,
        fmt::format("A model to serve; repeat it for several. NAME=MODEL chooses the id that clients use, which for a "
                    "folder or a file is otherwise the last part of its path. Default: {}, {} and {}.",
                    kDefaultTextModel, kDefaultAsrModel, kDefaultVoiceModel));
    options.value(
        "host", "ADDRESS",
        "The address to listen on. One beyond loopback needs --api-key or --allow-unauthenticated. Default: 127.0.0.1.",
        text_into(server_.host));
    options.value("port", "N", "The port to listen on. 0 takes a free one, which the log names. Default: 8080.",
                  integer_into(server_.port, 0, 65535));
    options.keys(
        "api-key",
        "A key that clients must send on the model routes. It may be repeated, and keys share no cached prompts. Other "
        "users can see a process's flags, so prefer QUIRE_API_KEY, with one key on each line. Default: none.",
        server_.api_keys);
    declare_access(options);
    add_serving_options(options, service_);
    declare_limits(options);
    tts_flags_.declare(options);
    options.group("Home Assistant");
    options.value("wyoming-port", "N",
                  "Also serve Home Assistant's Wyoming protocol on this port, usually 10300. It has no keys, so beyond "
                  "loopback it needs --allow-unauthenticated. Default: off.",
                  integer_into(server_.wyoming_port, 0, 65535));
    options.value("wyoming-host", "ADDRESS", "The address that --wyoming-port listens on. Default: that of --host.",
                  text_into(server_.wyoming_host));
    add_service_options(options, service_);
  }

  int run() override {
    never_wait_for_log_reader();
    const bool takes_defaults = service_.models.empty() && !service_.on_demand;
    complete_service_options(service_, {kDefaultTextModel, kDefaultAsrModel});
    check_serving_options(service_);
    name_folders(service_.models);
    hide_model_folders(service_);
    service_.tenants = server_.api_keys;
    tts_flags_.reserve_in(service_);
    hide_voice_folders(tts_flags_.options().synthesiser);
    tasks::TtsEngine tts(tts_flags_.options());
    server::App app(server_);
    app.tts = &tts;
    server::Server listener(app);
    warn_of_commas("--api-key", server_.api_keys);
    warn_of_commas("--admin-key", server_.admin_keys);
    if (takes_defaults) add_default_voice(service_);
    std::unique_ptr<runtime::Service> service = load_service(service_, {});
    tts.use_voices_of(*service);
    listener.serve(std::move(service));
    return 0;
  }

 private:
  void declare_access(Options& options) {
    options.group("Access");
    options.keys("admin-key",
                 "A key for the /admin routes. It may be repeated. Without one, those routes are open only on a "
                 "loopback server that has no API key.",
                 server_.admin_keys);
    options.flag("allow-unauthenticated", "Allow listening beyond loopback with no API key, or with --wyoming-port.",
                 server_.allow_unauthenticated);
    options.list("allow-origin", "ORIGIN",
                 "A web origin whose pages may call the API, such as https://app.example.com, or * for all. It may be "
                 "repeated. Default: only quire's own page.",
                 origin_into(server_.allowed_origins));
    options.list("allow-host", "NAME",
                 "A further Host name that a loopback server with no key answers to, such as that of a proxy in front "
                 "of it. It may be repeated.",
                 host_into(server_.allowed_hosts));
  }

  void declare_limits(Options& options) {
    constexpr int kDay = 86400;
    options.group("Limits and shutdown");
    options.value("max-queue", "N", "The most requests that may wait. Further ones get a 429. Default: 256.",
                  integer_into(service_.max_queue, 1, 1'000'000));
    options.value("max-connections", "N",
                  "The most open connections. At the limit, the one that has been idle longest makes room. Default: "
                  "1024, or fewer if memory or file descriptors are short.",
                  integer_into(server_.max_connections, 1, 1'000'000));
    options.value("max-upload", "SIZE", "The largest audio upload. Default: 1GiB.", size_into(server_.max_upload));
    add_spool_option(options, service_);
    options.value("idle-timeout", "SECONDS",
                  "The time after which a client that neither sends nor reads is dropped. Default: 75.",
                  integer_into(server_.idle_timeout, 1, kDay));
    options.value("shutdown-delay", "SECONDS",
                  "After SIGTERM, the time for which new requests are still served while /ready fails, so that a load "
                  "balancer can notice. Default: 0.",
                  integer_into(server_.shutdown_delay, 0, kDay));
    options.value(
        "shutdown-grace", "SECONDS",
        "After that delay, the time that accepted requests have to finish. A second signal ends the wait. Default: 30.",
        integer_into(server_.shutdown_grace, 0, kDay));
  }

  runtime::ServiceOptions service_;
  server::ServerOptions server_;
  TtsFlags tts_flags_;
};

}  // namespace

std::unique_ptr<Command> make_serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace quire::cli
