# The study and the plant
from .study.running import run_study as run_study
from .study.writing import write_study as write_study
from .plant.compare import simulate_plant as simulate_plant
from .plant.building import built_in_building as built_in_building
from .plant.built_in import built_in_plant as built_in_plant
from .plant.built_in import simulate_readings as simulate_readings
from .study.running import Study as Study
from .plant.compare import PlantComparison as PlantComparison
from .study.scenario import StudySettings as StudySettings
from .plant.run import PlantSettings as PlantSettings

# Alarms
from .alarm.compare import compare_alarms as compare_alarms
from .alarm.stored import save_scheme as save_scheme
from .alarm.stored import load_scheme as load_scheme
from .alarm.plan.design import plan_alarms as plan_alarms
from .report.plan_page import save_plan as save_plan
from .alarm.plan.score import score_plan as score_plan
from .alarm.plan.score import score_patterns as score_patterns
from .firmware.export import export_firmware as export_firmware
from .alarm.compare import AlarmComparison as AlarmComparison
from .alarm.simulate.trained import TrainedScheme as TrainedScheme
from .alarm.plan.result import AlarmPlan as AlarmPlan
from .alarm.plan.search.exact import MissRate as MissRate
from .network.coverage import Coverage as Coverage
from .firmware.export import Export as Export
from .alarm.settings import AlarmSettings as AlarmSettings
from .alarm.plan.settings import PlanSettings as PlanSettings
from .alarm.plan.settings import ScoreSettings as ScoreSettings
from .network.settings import RadioSettings as RadioSettings

# Sensing
from .sensing.center.center import FusionCenter as FusionCenter
from .sensing.reporting.schedule import schedule_reports as schedule_reports
from .firmware.predictor import export_predictor as export_predictor
from .sensing.reporting.zigbee import zigbee_requests as zigbee_requests
from .sensing.reporting.zigbee import read_reporting as read_reporting
from .sensing.replay.history import replay_history as replay_history
from .sensing.maps.field import map_field as map_field
from .sensing.fill.fill import fill_gaps as fill_gaps
from .sensing.audit.audit import audit_sensors as audit_sensors
from .report.audit_page import write_audit as write_audit
from .sensing.alerts.scoring import score_alerts as score_alerts
from .sensing.quantities import Quantity as Quantity
from .sensing.reporting.result import Schedule as Schedule
from .sensing.replay.result import Replay as Replay
from .sensing.maps.result import FieldMap as FieldMap
from .sensing.fill.fill import Filled as Filled
from .sensing.audit.audit import Audit as Audit
from .sensing.alerts.scoring import AlertScore as AlertScore
from .sensing.fusion.settings import CenterSettings as CenterSettings
from .sensing.reporting.result import ScheduleSettings as ScheduleSettings
from .sensing.replay.result import ReplaySettings as ReplaySettings
from .sensing.maps.result import MapSettings as MapSettings

# Live
from .service.serving import serve as serve
from .service.serving import Service as Service
from .service.emulator import emulate as emulate
from .service.history import export_history as export_history
from .service.emulator import Emulation as Emulation
from .service.settings import ServeSettings as ServeSettings
from .service.settings import EmulateSettings as EmulateSettings
from .service.gateways.presets import GatewaySettings as GatewaySettings

# Research
from .experiments.reproduce import reproduce as reproduce
from .experiments.sweep import sweep as sweep
from .alarm.conformance import check_scheme as check_scheme
from .streams import next_uniform as next_uniform
from .streams import next_below as next_below
from .alarm.environment import alarm_environment as alarm_environment
from .sensing.learn_to_sense.compare import compare_samplers as compare_samplers
from .sensing.learn_to_sense.train import train_sampler as train_sampler
from .sensing.learn_to_sense.conformance import check_sampler as check_sampler
from .sensing.learn_to_sense.budgeted import rebuild_rounds as rebuild_rounds
from .sensing.learn_to_sense.budgeted import train_poller as train_poller
from .sensing.learn_to_sense.policy import SamplerPolicy as SamplerPolicy
from .sensing.learn_to_sense.environment import PollingEnv as PollingEnv
from .alarm.contract import Scheme as Scheme
from .alarm.contract import Setup as Setup
from .network.receiver import Receiver as Receiver
from .alarm.contract import TrafficSource as TrafficSource
from .sensing.learn_to_sense.samplers import Sampler as Sampler
from .sensing.replay.policies import PollingPolicy as PollingPolicy
from .experiments.reproduce import Reproduction as Reproduction
from .experiments.sweep import Sweep as Sweep
from .sensing.learn_to_sense.compare import SamplerComparison as SamplerComparison
from .sensing.learn_to_sense.settings import SamplerSettings as SamplerSettings
from .experiments.reproduce import ReproduceSettings as ReproduceSettings

# Files
from .files.sensors import read_sensors as read_sensors
from .files.sensors import read_snapshot as read_snapshot
from .files.sensors import read_points as read_points
from .files.sensors import read_hazards as read_hazards
from .files.readings import read_readings as read_readings
from .files.readings import read_quantities as read_quantities
from .files.network import read_gateways as read_gateways
from .files.network import read_links as read_links
from .files.network import read_walls as read_walls
from .files.alarm_log import read_alarm_log as read_alarm_log
from .files.plan import read_plan as read_plan
from .files.options import ReadOptions as ReadOptions
from .network.degrees import to_degrees as to_degrees
from .files.writing import write_table as write_table
from ._runtime.errors import InputError as InputError
