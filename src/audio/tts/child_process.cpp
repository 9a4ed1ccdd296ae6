#include "audio/tts/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <system_error>

#include "base/error.h"
#include "base/file.h"

namespace quire::audio {
namespace {

constexpr Bytes kMostChildOutput = 8 * kMiB;
constexpr std::size_t kLogBytes = 64 * kKiB;
constexpr std::size_t kComplaintBytes = 300;
// What prlimit exits with when it cannot start the program.
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;

[[noreturn]] void fail_to_run(const std::string& program, int code) {
  fail(Fault::internal, "cannot run {}: {}", program, std::generic_category().message(code));
}

struct ChildPipe {
  File reader;
  std::optional<File> writer;

  static ChildPipe open(const std::string& program) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to_run(program, errno);
    return {File(ends[0], program), File(ends[1], program)};
  }
};

// A file and not a pipe, so that a child that never reads can neither block us nor raise SIGPIPE.
File input_in_memory(const std::string& program, std::string_view input) {
  const int descriptor = memfd_create("input", MFD_CLOEXEC);
  if (descriptor < 0) fail_to_run(program, errno);
  File file(descriptor, program + "'s input");
  file.append(input);
  lseek(descriptor, 0, SEEK_SET);
  return file;
}

// posix_spawn cannot set limits, and setting them after it would race with the child. util-linux's prlimit sets them
// and then becomes the program. A child that meets its limit may crash, and must leave no core file.
std::vector<std::string> within_limits(const std::vector<std::string>& command) {
  std::vector<std::string> limited{"/usr/bin/prlimit", fmt::format("--data={}", kChildDataBytes),
                                   fmt::format("--stack={}", kChildStackBytes), "--core=0", "--"};
  limited.insert(limited.end(), command.begin(), command.end());
  return limited;
}

// The child leads its own process group, so that Ctrl-C does not reach it and a kill takes its own children too.
class Child {
 public:
  Child(const std::vector<std::string>& command, const std::array<int, 3>& streams) {
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
    arguments.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < 3; ++stream) posix_spawn_file_actions_adddup2(&actions, streams[stream], stream);
    // Clients' sockets must not stay open in the child.
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    const int code = posix_spawn(&id_, arguments[0], &actions, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0) fail_to_run(command[0], code);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    if (status_) return;
    kill(-id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // As waitpid gives it; empty while the child runs.
  std::optional<int> status() {
    int status = 0;
    if (!status_ && waitpid(id_, &status, WNOHANG) != 0) status_ = status;
    return status_;
  }

 private:
  pid_t id_ = 0;
  std::optional<int> status_;
};

// At the end of the pipe, its descriptor is set to -1, which poll ignores.
void read_if_ready(pollfd& pipe, std::string& bytes) {
  if (pipe.fd < 0 || pipe.revents == 0) return;
  std::array<char, 64 * kKiB> buffer;
  const ssize_t count = read(pipe.fd, buffer.data(), buffer.size());
  if (count > 0) {
    bytes.append(buffer.data(), count);
  } else if (count == 0 || errno != EINTR) {
    pipe.fd = -1;
  }
}

// As one line of printable ASCII, since it goes into logs and JSON.
std::string complaint_line(std::string complaint) {
  if (complaint.size() > kComplaintBytes) complaint.erase(0, complaint.size() - kComplaintBytes);
  for (char& letter : complaint) letter = letter > ' ' && letter <= '~' ? letter : ' ';
  complaint.erase(complaint.find_last_not_of(' ') + 1);
  return complaint.empty() ? complaint : ": " + complaint;
}

}  // namespace

ChildOutput run_child(const std::vector<std::string>& command, std::string_view input,
                      std::chrono::milliseconds deadline, const std::stop_token& stop) {
  const std::string& program = command.at(0);
  const auto end = std::chrono::steady_clock::now() + deadline;
  const File input_file = input_in_memory(program, input);
  ChildPipe output_pipe = ChildPipe::open(program);
  ChildPipe error_pipe = ChildPipe::open(program);
  Child child(within_limits(command),
              {input_file.descriptor(), output_pipe.writer->descriptor(), error_pipe.writer->descriptor()});
  output_pipe.writer.reset();
  error_pipe.writer.reset();

  std::array<pollfd, 2> pipes{{{output_pipe.reader.descriptor(), POLLIN}, {error_pipe.reader.descriptor(), POLLIN}}};
  std::string output;
  std::string log;
  std::optional<int> status;
  while (!status) {
    if (stop.stop_requested()) fail(Fault::unavailable, "{} was stopped", program);
    if (std::chrono::steady_clock::now() > end) {
      fail(Fault::internal, "{} did not finish within {:g} s", program, deadline.count() / 1000.0);
    }
    const bool reading = pipes[0].fd >= 0 || pipes[1].fd >= 0;
    if (poll(pipes.data(), pipes.size(), reading ? 20 : 1) > 0) {
      read_if_ready(pipes[0], output);
      read_if_ready(pipes[1], log);
    }
    if (log.size() > kLogBytes) log.resize(kLogBytes);
    if (output.size() > kMostChildOutput) {
      fail(Fault::internal, "{} wrote more than {}", program, format_bytes(kMostChildOutput));
    }
    if (!reading) status = child.status();
  }
  if (WIFSIGNALED(*status)) throw ChildFailure(fmt::format("{} was ended by signal {}", program, WTERMSIG(*status)));
  const int code = WEXITSTATUS(*status);
  if (code == kNotExecutable || code == kNotFound)
    fail(Fault::internal, "cannot run {}{}", program, complaint_line(log));
  if (code != 0) throw ChildFailure(fmt::format("{} exited with status {}{}", program, code, complaint_line(log)));
  return {std::move(output), std::move(log)};
}

}  // namespace quire::audio
