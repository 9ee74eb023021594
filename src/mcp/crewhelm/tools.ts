import type { Service } from '../../service/service.js';
import type { Tool } from '../tool.js';
import { changeAgents, inspectAgents } from './agent-tools.js';
import { changeContext, inspectContext } from './context-tools.js';
import { operationTool } from './operations.js';
import { changeWork, inspectWork } from './work-tools.js';

export function crewhelmTools(service: Service): Tool[] {
  const tables = [changeWork, inspectWork, changeAgents, inspectAgents, changeContext, inspectContext];
  return tables.map((table) => operationTool(service, table));
}
