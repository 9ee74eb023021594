import type { Service } from '../service/service.js';
import { crewhelmTools } from './crewhelm/tools.js';
import { gcWorkflowTool } from './gc/tool.js';
import { pmWorkflowTool } from './pm/tool.js';
import type { Tool } from './tool.js';

/** The tools that agents see. */
export function mcpTools(service: Service): Tool[] {
  return [pmWorkflowTool(service), gcWorkflowTool(service), ...crewhelmTools(service)];
}
