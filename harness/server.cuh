// The paired protocol (docs/paired-protocol.md): a command a line in, a JSON object a line out.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <iostream>
#include <map>

#include "harness/runner.cuh"

namespace harness {

inline std::string json_string(const std::string& text) {
  std::string json = "\"";
  for (const unsigned char c : text)
    json += c < 0x20 || c == '"' || c == '\\' ? format("\\u%04x", c) : std::string(1, char(c));
  return json + '"';
}

class Server {
 public:
  template <class... T> explicit Server(Types<T...>) {
    (plans_.push_back(plan_for<T>()), ...);
    for (const Plan& plan : plans_) {
      for (const std::int64_t size : bench::benchmark.sizes) {
        states_.push_back({plan.type, size, plan.timed(size)});
        runner_.place(*states_.back().timed);
      }
    }
    // Lets a module call the driver API without linking to it.
    dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
  }

  std::string greeting() const {
    std::string states;
    for (const State& state : states_) {
      states += format(R"(%s{"axes": {"T": "%s")", states.empty() ? "" : ", ", state.type);
      if (const char* axis = bench::benchmark.size_axis)
        states += format(R"(, "%s": "%lld")", axis, static_cast<long long>(state.size));
      states += "}}";
    }
    return R"({"protocol": 1, "yardstick": )" + json_string(bench::benchmark.yardstick) +
           R"(, "states": [)" + states + "]}";
  }

  std::string answer(std::string line) {
    const std::string command = take_word(line);
    if (command == "yardstick") {
      const double seconds = runner_.time_yardstick(*states_.at(std::stoul(line)).timed);
      return seconds > 0 ? format(R"({"seconds": %.9g})", seconds) : R"({"seconds": null})";
    }
    const std::string side = take_word(line);
    if (command == "time") {
      const State& state = states_.at(std::stoul(line));
      const Entry entry = find(side, state.type);
      return format(R"({"seconds": %.9g})", runner_.time(*state.timed, entry));
    }
    if (command == "load") load(side, line);
    else if (command == "validate") validate(side);
    else throw std::runtime_error("unknown command: " + command);
    return R"({"ok": true})";
  }

  // The type that was last run, to name it in a failure.
  std::string context() const { return type_ ? format("T=%s, ", type_) : ""; }

 private:
  struct State {
    const char* type;
    std::int64_t size;
    std::unique_ptr<Case> timed;
  };

  static std::string take_word(std::string& line) {
    const std::size_t end = line.find(' ');
    const std::string word = line.substr(0, end);
    line.erase(0, end == std::string::npos ? end : end + 1);
    return word;
  }

  // RTLD_LOCAL, with a module's hidden visibility, keeps each side's symbols and statics apart.
  void load(const std::string& side, const std::string& path) {
    void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* symbol = module ? dlsym(module, "autocuda_entry") : nullptr;
    if (!symbol) throw std::runtime_error(dlerror());
    modules_[side] = reinterpret_cast<decltype(&autocuda_entry)>(symbol);
  }

  Entry find(const std::string& side, const char* type) {
    type_ = type;
    if (!modules_.count(side)) throw std::runtime_error("nothing is loaded as " + side);
    if (const Entry entry = modules_[side](type)) return entry;
    throw std::runtime_error("the module has no launch for this type");
  }

  void validate(const std::string& side) {
    for (const Plan& plan : plans_)
      for (const auto& checked : plan.checked) runner_.validate(*checked, find(side, plan.type));
    for (const State& state : states_) runner_.validate(*state.timed, find(side, state.type));
  }

  Runner runner_;
  std::vector<Plan> plans_;
  std::vector<State> states_;
  std::map<std::string, decltype(&autocuda_entry)> modules_;
  const char* type_ = nullptr;
};

}  // namespace harness

int main() {
  using namespace harness;
  // Replies leave by a private descriptor, so that a kernel's printf lands in the log.
  FILE* replies = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const auto reply = [&](const std::string& json) {
    std::fprintf(replies, "%s\n", json.c_str());
    std::fflush(nullptr);
  };
  std::unique_ptr<Server> server;
  try {
    server = std::make_unique<Server>(bench::Types{});
    reply(server->greeting());
    for (std::string line; std::getline(std::cin, line);) reply(server->answer(line));
    return 0;
  } catch (const std::exception& error) {
    const char* kind = dynamic_cast<const WrongResult*>(&error) ? "validation" : "runtime";
    reply(format(R"({"error": "%s", "reason": )", kind) +
          json_string((server ? server->context() : "") + error.what()) + "}");
    return 1;
  }
}
