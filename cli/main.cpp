#include <ctime>
#include <new>

#include "arguments.h"
#include "console.h"
#include "progress.h"
#include "results.h"
#include "signals.h"

namespace impel::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongInput = 2;

int run(TrainJob job, bool json) {
  catch_stop_signals();
  job.options.cancelled = [] { return stop_signal() != 0; };
  ProgressDisplay display(job);
  const TrainReport report = run_train(job);
  display.finish(report.result);
  print(job, report, json);
  return report.result.ending == Ending::Cancelled ? status_for(stop_signal()) : 0;
}

int run(const EvalJob& job, bool json) {
  print(run_eval(job), json);
  return 0;
}

int run(PredictJob job, bool json) {
  int status = 0;
  job.on_unreadable = [&](const Error& error) {
    print_error(error.what());
    status = kWrongInput;
  };
  run_predict(job, [&](const Prediction& prediction) { print(prediction, json); });
  return status;
}

int run(BenchJob job, bool json) {
  // So far the process has been busy on one thread, loading itself, so its CPU time is its age.
  const std::chrono::duration<double> age(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  job.launched =
      std::chrono::steady_clock::now() - std::chrono::duration_cast<std::chrono::nanoseconds>(age);
  print(job, run_bench(job), json);
  return 0;
}

int run(const DevicesJob& job, bool json) {
  print(run_devices(job.execution), json);
  return 0;
}

int report(std::string_view message, int status) {
  print_error(message);
  return status;
}

int run_program(int argc, const char* const* argv) try {
  survive_size_limits();
  const std::optional<Request> request = parse_arguments(argc, argv);
  if (!request) return 0;
  return std::visit([&](const auto& job) { return run(job, request->json); }, request->job);
} catch (const RunError& error) {
  return report(error.what(), kFailed);
} catch (const InternalError& error) {
  return report(std::string("internal error: ") + error.what(), kFailed);
} catch (const Error& error) {
  return report(error.what(), kWrongInput);
} catch (const std::bad_alloc&) {
  return report("out of memory", kFailed);
} catch (const std::exception& error) {
  return report(error.what(), kFailed);
}

}  // namespace
}  // namespace impel::cli

int main(int argc, char** argv) { return impel::cli::run_program(argc, argv); }
