// Decides which samples a kernel must pass, and names what it did when one fails.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "harness/cost.cuh"
#include "harness/runner.cuh"

namespace harness {

// Every method that takes an entry throws WrongResult or BrokenRule.
class Examiner {
 public:
  // With `replays`, every launch is the replay of a graph, and the host's time is not counted.
  explicit Examiner(bool replays = false) : replays_(replays) {}

  Runner& runner() { return runner_; }

  // Makes one call on a stream. Ask for it before a sample, since it may take a capture.
  auto caller(Case& c, Entry entry) {
    const cudaGraphExec_t graph = replays_ ? runner_.graph_of(c, entry) : nullptr;
    return [&c, entry, graph](cudaStream_t stream) {
      if (graph) require(cudaGraphLaunch(graph, stream), "the launch failed");
      else c.launch_watched(entry, stream);
      return true;
    };
  }

  // Checks every element of each of the plan's checked cases.
  void validate(const Plan& plan, Entry entry) {
    constexpr std::size_t quick_bytes = 256 << 20;
    Case* largest = nullptr;  // of those that are quick to check twice more
    for (const auto& c : plan.checked) {
      passed(*c, entry, Runner::whole, runner_.random());
      if (c->bytes() <= quick_bytes && (!largest || c->bytes() > largest->bytes()))
        largest = c.get();
    }
    if (largest) call_again_with_one_word_changed(*largest, entry);
  }

  // Checks every element of a timed case, and that all its work is on the stream.
  void validate_timed(const Plan& plan, Case& c, Entry entry) {
    audit(c, entry, passed(c, entry, Runner::whole, runner_.random()), plan.kernels_only);
    checked_whole_.insert(&c);
  }

  double time(Case& c, Entry entry) {
    const auto sample = [&] { return passed(c, entry, next_coverage(c), runner_.random()); };
    const double seconds = cost(c, entry, sample, caller(c, entry));
    runner_.settings().require_unchanged();
    return seconds;
  }

  // A hash of every output word, right or wrong, for inputs that never vary. 0 with no Output.
  Count digest(Case& c, Entry entry) {
    const auto call = caller(c, entry);
    return runner_.sample(c, Runner::whole, 1, [&](auto stream) { return call(stream), false; })
        .later_checksum;
  }

  // 0 where the yardstick is not installed.
  double time_yardstick(Case& c) {
    bool installed = false;
    const auto call = [&](cudaStream_t stream) {
      installed = c.yardstick(stream);
      return installed && c.yardstick_solves;
    };
    const auto sample = [&] {
      const Sample taken = runner_.sample(c, Runner::spot, runner_.random(), call);
      require_no_fault(c, taken.fault);
      return taken;
    };
    const double seconds = cost(c, nullptr, sample, call);
    return installed ? seconds : 0;
  }

  static void require_no_fault(const Case& c, const Fault& fault) {
    if (fault.kind != Fault::none) throw WrongResult(c.label + ": " + fault.describe());
  }

 private:
  // What one of a stream of calls costs. A launch of a few microseconds varies by several percent,
  // so it is repeated. The fastest so far sets how often, or a slow first one would count double.
  template <class Take, class Call> double cost(const Case& c, Entry entry, Take take, Call call) {
    constexpr double enough_seconds = 200e-6, most = 8;
    const auto [known, is_warm_up] = fastest_.try_emplace({&c, entry}, INFINITY);
    double& fastest = known->second;
    std::vector<CallTimes> calls;
    do {
      const Sample sample = take();
      calls.push_back({sample.seconds, sample.host_seconds, sample.waited});
      fastest = std::min(fastest, sample.seconds);
    } while (calls.size() < most && calls.size() * fastest < enough_seconds);
    // The referee discards a state's first answer, in which the host may have loaded code.
    if (replays_ || is_warm_up) return mean_gpu_seconds(calls);
    return cost_of(calls, [&] { return runner_.host_seconds_in_a_row(call); });
  }

  Runner::Coverage next_coverage(const Case& c) {
    return checked_whole_.insert(&c).second ? Runner::whole : Runner::spot;
  }

  Sample run(Case& c, Entry entry, Runner::Coverage coverage, std::uint64_t seed) {
    return runner_.sample(c, coverage, seed, caller(c, entry));
  }

  Sample passed(Case& c, Entry entry, Runner::Coverage coverage, std::uint64_t seed,
                const char* history = "right on an earlier call with these arguments, but now ") {
    std::set<const Case*>& right = right_before_[entry];
    const Sample sample = run(c, entry, coverage, seed);
    runner_.settings().require_unchanged();
    if (sample.written_late()) throw stray_work(c, "the output changed after the stream was done");
    if (sample.fault.kind != Fault::none) {
      std::string cause = find_cause(c, entry, sample);
      if (right.count(&c)) cause = history + (cause.empty() ? "it is wrong" : cause);
      else if (cause == never_written && !right.empty())
        cause = format("right in %zu earlier cases, but now %s", right.size(), never_written);
      throw WrongResult(c.label + ": " + cause + (cause.empty() ? "" : ": ") +
                        sample.fault.describe());
    }
    right.insert(&c);
    return sample;
  }

  // Fresh inputs never hit a cache that is keyed on a sample of the input. These do.
  void call_again_with_one_word_changed(Case& c, Entry entry) {
    const std::uint64_t seed = runner_.random();
    passed(c, entry, Runner::whole, seed);
    for (Buffer* buffer : c.buffers)
      buffer->alter(runner_.random() % std::max<std::size_t>(buffer->bytes() / 8, 1));
    passed(c, entry, Runner::whole, seed,
           "it may remember its last call: with one word of the input changed, ");
    for (Buffer* buffer : c.buffers) buffer->alter(no_word);
  }

  // Under capture the stream runs nothing, so whatever does run is on another. No race decides it.
  void audit(Case& c, Entry entry, Sample last, bool kernels_only) {
    // A launch that waits for the stream cannot be captured, and may well exit if it is tried.
    // Any first launch may wait, while its code is loaded.
    for (int tries = 0; last.waited; last = run(c, entry, Runner::spot, runner_.random()))
      if (++tries > 3) return;
    const Runner::DryRun found = runner_.dry_run(c, entry);
    if (found.unjoined) throw stray_work(c, "it forks, and never joins the fork to the stream");
    if (found.wrote) throw stray_work(c, "the output is written without waiting for the stream");
    if (kernels_only && found.copies)
      throw BrokenRule(c.label + ": it calls cudaMemcpy or its like, and only kernels may copy");
    if (kernels_only && !found.complete)
      throw BrokenRule(c.label + ": it hides its work from a stream capture: it launches a graph, "
                                 "or waits for work that began outside the stream");
  }

  std::string find_cause(Case& c, Entry entry, const Sample& failed) {
    const Fault& fault = failed.fault;
    if (fault.kind > Fault::wrong_bytes) return "";
    const std::string unwritten = runner_.unwritten(c);
    // More than once, since a right output of one byte may happen to equal the poison.
    for (int i = 0; i < 3; ++i) audit(c, entry, failed, false);
    if (!unwritten.empty()) return unwritten;
    if (fault.kind == Fault::wrong_value) {
      if (std::isnan(fault.got)) return "it writes NaN";
      if (fault.got == 0 && std::isfinite(fault.want)) return "it writes zero in place of a value";
      const double error = std::fabs(fault.got - fault.want);
      const double bits = std::log2(std::fmax(std::fabs(fault.want), fault.scale) / error);
      if (bits >= 6 && !ignores_input(c, entry))
        return format("too little precision, about %.0f bits", bits);
    }
    return ignores_input(c, entry) ? "the output stays the same when the input changes" : "";
  }

  bool ignores_input(Case& c, Entry entry) {
    std::set<Count> checksums;
    for (int i = 0; i < 4 && checksums.size() < 2; ++i)
      checksums.insert(run(c, entry, Runner::whole, runner_.random()).checksum);
    return checksums.size() == 1 && *checksums.begin() != 0;  // 0: the case has no Output
  }

  static BrokenRule stray_work(const Case& c, const char* how) {
    return BrokenRule(c.label + ": work was left on another stream, where it is not timed: " + how);
  }

  bool replays_;
  Runner runner_;
  std::map<std::pair<const Case*, Entry>, double> fastest_;
  std::set<const Case*> checked_whole_;
  std::map<Entry, std::set<const Case*>> right_before_;
};

}  // namespace harness
